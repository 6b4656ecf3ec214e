"""`examples/whisper.py` against transformers, on a voice that is synthesised here."""

import runpy
import sys
import wave
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from scipy import signal
from scipy.io import wavfile

import gradten as gt

EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path.append(str(EXAMPLES))
whisper = import_module("whisper")

NAME = "openai/whisper-tiny"
VOWELS = [(730, 1090, 2440), (270, 2290, 3010), (300, 870, 2240), (530, 1840, 2480)]


def voice(seconds, rate=16_000):
    """Sung vowels with pauses: a buzz, filtered by the three resonances of each."""
    time = np.arange(rate) / rate
    buzz = sum(np.sin(2 * np.pi * k * (130 * time - 12 * time**2)) / k for k in range(1, 30))
    sounds = []
    for second in range(seconds):
        filters = [signal.iirpeak(hertz, 10, rate) for hertz in VOWELS[second % len(VOWELS)]]
        vowel = sum(signal.lfilter(*each, buzz) for each in filters)
        sounds.append(vowel * np.sin(np.pi * time) ** 4)
    return (0.5 * np.hstack(sounds) / np.abs(sounds).max()).astype(np.float32)


@pytest.fixture(scope="module")
def both():
    reference = hf.WhisperForConditionalGeneration.from_pretrained(NAME).eval()
    return whisper.load(NAME), reference, hf.WhisperProcessor.from_pretrained(NAME)


def features_of(processor, sound):
    long = {"truncation": False, "padding": "longest"} if len(sound) > 480_000 else {}
    return processor(sound, sampling_rate=16_000, return_tensors="pt", **long).input_features


@pytest.mark.parametrize(("mels", "seconds"), [(80, 2), (128, 31)])
def test_the_features(mels, seconds):
    expected = features_of(hf.WhisperFeatureExtractor(mels), sound := voice(seconds))[0]
    np.testing.assert_allclose(whisper.log_mel(gt.tensor(sound), mels), expected, atol=1e-4)


def test_the_logits(both):
    model, reference, processor = both
    features, ids = features_of(processor, voice(3)), [50258, 50259, 50359, 50363, 2425]
    with torch.no_grad():
        expected = reference(features, decoder_input_ids=torch.tensor([ids])).logits[0].numpy()
    memories, caches = model.listen(gt.from_torch(features[0])), None
    for token, wanted in zip(ids, expected, strict=True):
        logits, caches = model(token, memories, caches)
        assert np.abs(logits.numpy() - wanted).max() < 1e-4 * np.abs(wanted).max()


def test_the_script_prints_the_same_text(both, tmp_path, monkeypatch, capsys):
    _, reference, processor = both
    wavfile.write(tmp_path / "voice.wav", 16_000, sound := voice(2))
    expected = processor.decode(reference.generate(features_of(processor, sound))[0], True)
    monkeypatch.setattr(sys, "argv", ["whisper", "--audio", str(tmp_path / "voice.wav")])
    runpy.run_path(str(EXAMPLES / "whisper.py"), run_name="__main__")
    assert capsys.readouterr().out.strip() == expected.strip() != ""


def test_a_long_recording_gives_the_same_tokens(both):
    model, reference, processor = both
    sound = np.hstack([voice(2), np.zeros(29 * 16_000, np.float32), voice(2)])
    options = {"return_timestamps": True, "language": "en"}
    expected = reference.generate(features_of(processor, sound), **options)[0].tolist()
    assert model.transcribe(gt.tensor(sound), "en") == expected


def write_integers(path, channels, rate, width):
    """Write with the standard library, which has 24 bits."""
    whole = np.round(np.stack(channels, 1) * 2.0 ** (8 * width - 1)).astype("<i8") + 128 * (
        width == 1
    )
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), width, rate, 0, "NONE", ""))
        file.writeframes(whole[..., None].view(np.uint8)[..., :width].tobytes())
    return path


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
@pytest.mark.parametrize("kind", [1, 2, 3, 4, "float32", "float64"])
def test_each_kind_of_file_gives_the_same_sound(kind, rate, tmp_path):
    def tone(rate):
        return 0.4 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    channels = [1.5 * tone(rate), 0.5 * tone(rate)]
    if isinstance(kind, int):
        write_integers(tmp_path / "a.wav", channels, rate, kind)
    else:
        wavfile.write(tmp_path / "a.wav", rate, np.stack(channels, 1).astype(kind))
    found = whisper.read_wav(str(tmp_path / "a.wav")).numpy()
    np.testing.assert_allclose(found[50:-50], tone(16_000)[50:-50], atol=0.01)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:1000],
        lambda data: data[:30],
        lambda data: b"",
        lambda data: b"ID3" + data,
        lambda data: data[:20] + b"\7" + data[21:],
        lambda data: data[:40] + bytes(4) + data[44:],
    ],
    ids=["cut", "no header", "empty", "MP3", "mu-law", "no length"],
)
def test_a_bad_file_is_refused(damage, tmp_path):
    path = write_integers(tmp_path / "a.wav", [voice(1)], 16_000, 2)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(whisper.InputError, match=r"a\.wav: "):
        whisper.read_wav(str(path))


def test_a_file_that_was_written_to_a_pipe_is_read_whole(tmp_path):
    path = write_integers(tmp_path / "a.wav", [voice(1)], 16_000, 2)
    data, unknown = path.read_bytes(), b"\xfe\xff\xff\xff"
    path.write_bytes(data[:4] + unknown + data[8:40] + unknown + data[44:])
    assert len(whisper.read_wav(str(path))) == 16_000
