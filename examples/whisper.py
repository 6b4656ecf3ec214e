"""Transcribe a WAV file with Whisper. A recording of over 30 seconds is read window by window."""

import math
import struct
import warnings
from argparse import Namespace
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pretrained
import text
from pretrained import Checkpoint, InputError
from scipy.io import wavfile
from scipy.signal import resample_poly

import gradten as gt
from gradten import Float, Float32, Size, Tensor, nn

Hidden = Float[Tensor, "1 seq d_model"]
# Keys or values: of the encoded sound, and of the text before and after one more token.
Memory = Float[Tensor, "1 encoder_attention_heads source d_model//encoder_attention_heads"]
Past = Float[Tensor, "1 encoder_attention_heads past d_model//encoder_attention_heads"]
Present = Float[Tensor, "1 encoder_attention_heads past+1 d_model//encoder_attention_heads"]

# Every Whisper hears 16,000 samples a second, in frames of 400 that begin 160 apart.
RATE, FRAME, HOP, WINDOW_FRAMES = 16_000, 400, 160, 3000
RENAMES = {
    r"^model\.": "",
    r"(self_attn|encoder_attn)_layer_norm": r"\1.norm",
    r"final_layer_norm": "mlp.0",
    r"fc1": "mlp.1",
    r"fc2": "mlp.3",
    r"(en|de)coder\.layers": r"\1coder",
    r"(en|de)coder\.(layer_norm|embed_positions)": r"\1coder_\2",
    r"(en|de)coder\.(conv|embed_tokens)": r"\2",
}


@dataclass
class Config(pretrained.Record):
    model_type: Literal["whisper"]
    vocab_size: Size
    num_mel_bins: Size
    d_model: Size
    encoder_layers: Size
    decoder_layers: Size
    encoder_attention_heads: Size
    decoder_attention_heads: Size
    encoder_ffn_dim: Size
    decoder_ffn_dim: Size
    max_target_positions: Size = 448
    max_source_positions: Literal[1500] = 1500
    activation_function: Literal["gelu"] = "gelu"
    scale_embedding: Literal[False] = False
    tie_word_embeddings: Literal[True] = True

    def __post_init__(self) -> None:
        heads = self.encoder_attention_heads
        if heads != self.decoder_attention_heads or self.d_model % max(heads, 1):
            raise ValueError("both halves must have one number of heads, which divides d_model")


@dataclass
class Decoding(pretrained.Record):
    """The special tokens. Those after `no_timestamps_token_id` are times, 2 frames apart."""

    decoder_start_token_id: int
    eos_token_id: int
    no_timestamps_token_id: int
    max_initial_timestamp_index: int = 50
    suppress_tokens: list[int] = field(default_factory=list)
    begin_suppress_tokens: list[int] = field(default_factory=list)
    lang_to_id: dict[str, int] = field(default_factory=dict)
    task_to_id: dict[str, int] = field(default_factory=dict)


def read_wav(file: str) -> Float32[Tensor, "samples"]:
    """The mean of the channels, between -1 and 1, at Whisper's rate."""
    try:
        with open(file, "rb") as opened, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # SciPy remarks on metadata that it skips.
            # A program that writes to a pipe cannot know the length, and states a huge one.
            if int.from_bytes(opened.peek(8)[4:8], "little") < 0x7FFF0000:
                warnings.filterwarnings("error", "Reached EOF")
            rate, samples = wavfile.read(opened)
    except (OSError, ValueError, ArithmeticError, NameError, struct.error, Warning) as error:
        raise InputError(f"{file}: cannot read it as a whole WAV file: {error}") from error
    sound = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        half = 2 ** (8 * samples.dtype.itemsize - 1)
        sound = sound / half - (samples.dtype.kind == "u")
    if not sound.size or rate < 1000 or not np.isfinite(sound).all():
        raise InputError(f"{file}: no sound, or some samples that are not finite")
    mono = resample_poly(sound.reshape(len(sound), -1).mean(1), RATE, rate)
    return gt.tensor(mono, dtype=gt.float32).checked("samples")


def mel_filters(mels: Size) -> Float32[Tensor, "mels 201"]:
    """Triangles of equal area, evenly spaced on a scale that is logarithmic above 1 kHz."""
    growth = math.log(6.4) / 27
    scale = gt.linspace(0, 15 + math.log(8) / growth, mels + 2, dtype=gt.float64)[:, None]
    edges = gt.where(scale < 15, scale * 200 / 3, 1000 * ((scale - 15) * growth).exp())
    low, peak, high = edges.narrow(0, 0, mels), edges.narrow(0, 1, mels), edges.narrow(0, 2, mels)
    hertz = gt.linspace(0, RATE / 2, FRAME // 2 + 1, dtype=gt.float64)
    triangles = gt.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).relu()
    return (triangles * 2 / (high - low)).float()


def log_mel(sound: Float32[Tensor, "samples"], mels: Size) -> Float32[Tensor, "mels frames"]:
    """Whisper's features. Silence first makes a short sound fill one window."""
    padded = gt.pad(sound, (0, max(WINDOW_FRAMES * HOP - len(sound), 0)))
    window = gt.hann_window(FRAME, device=sound.device)
    power = gt.stft(padded, FRAME, HOP, window=window, return_complex=True)[:, :-1].abs() ** 2
    logs = (mel_filters(mels).to(sound.device) @ power).clamp(min=1e-10).log10()
    return (gt.maximum(logs, logs.max() - 8) + 4) / 4


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        width = config.d_model
        self.heads, self.norm = config.encoder_attention_heads, nn.LayerNorm(width)
        self.q_proj, self.k_proj = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.v_proj, self.out_proj = nn.Linear(width, width), nn.Linear(width, width)

    def split(self, x: Float[Tensor, "1 source d_model"]) -> Memory:
        return gt.rearrange(x, "b t (h c) -> b h t c", h=self.heads)

    def remember(self, x: Float[Tensor, "1 source d_model"]) -> tuple[Memory, Memory]:
        return self.split(self.k_proj(x)), self.split(self.v_proj(x))

    def forward(self, x: Hidden, memory: tuple[Memory, Memory]) -> Hidden:
        mixed = gt.scaled_dot_product_attention(self.split(self.q_proj(self.norm(x))), *memory)
        return x + self.out_proj(gt.rearrange(mixed, "b h t c -> b t (h c)"))


class Block(nn.Module):
    def __init__(self, config: Config, inner: Size) -> None:
        width = config.d_model
        self.self_attn = Attention(config)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width)
        )


class DecoderBlock(Block):
    def __init__(self, config: Config) -> None:
        super().__init__(config, config.decoder_ffn_dim)
        self.encoder_attn = Attention(config)


class Whisper(nn.Module):
    def __init__(self, config: Config, decoding: Decoding) -> None:
        self.config, self.decoding = config, decoding
        width = config.d_model
        self.conv1 = nn.Conv1d(config.num_mel_bins, width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.encoder_embed_positions = nn.Embedding(WINDOW_FRAMES // 2, width)
        self.encoder = nn.ModuleList(
            [Block(config, config.encoder_ffn_dim) for _ in range(config.encoder_layers)]
        )
        self.embed_tokens = nn.Embedding(config.vocab_size, width)
        self.decoder_embed_positions = nn.Embedding(config.max_target_positions, width)
        self.decoder = nn.ModuleList([DecoderBlock(config) for _ in range(config.decoder_layers)])
        self.encoder_layer_norm, self.decoder_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def listen(self, features: Float[Tensor, "num_mel_bins 3000"]) -> list[tuple[Memory, Memory]]:
        """The keys and values by which each layer of the decoder reads one window."""
        x = gt.gelu(self.conv2(gt.gelu(self.conv1(features[None])))).mT
        x = x + self.encoder_embed_positions.weight
        for block in self.encoder:
            x = block.self_attn(x, block.self_attn.remember(block.self_attn.norm(x)))
            x = x + block.mlp(x)
        x = self.encoder_layer_norm(x)
        return [block.encoder_attn.remember(x) for block in self.decoder]

    def forward(
        self,
        token: int,
        memories: list[tuple[Memory, Memory]],
        caches: list[tuple[Past, Past]] | None = None,
    ) -> tuple[Float[Tensor, "vocab_size"], list[tuple[Present, Present]]]:
        """The logits of what follows `token`, and the caches for the next call."""
        past = 0 if caches is None else caches[0][0].size("past")
        x = (self.embed_tokens.weight[token] + self.decoder_embed_positions.weight[past])[
            None, None
        ]
        presents = []
        for layer, block in enumerate(self.decoder):
            k, v = block.self_attn.remember(block.self_attn.norm(x))
            if caches is not None:
                k, v = gt.cat([caches[layer][0], k], 2), gt.cat([caches[layer][1], v], 2)
            x = block.encoder_attn(block.self_attn(x, (k, v)), memories[layer])
            x = x + block.mlp(x)
            presents.append((k, v))
        return self.embed_tokens.weight @ self.decoder_layer_norm(x)[0, 0], presents

    def choose(self, logits: Float[Tensor, "vocab_size"], said: list[int], timed: bool) -> int:
        """The likeliest token that may follow. With `timed`, a time opens and ends each phrase."""
        rules, zero = self.decoding, self.decoding.no_timestamps_token_id + 1
        scores = logits.cpu().numpy().copy()
        scores[rules.suppress_tokens + ([] if said else rules.begin_suppress_tokens)] = -np.inf
        if timed:
            scores[zero - 1] = -np.inf
            times = [token for token in said if token >= zero]
            if not said:
                scores[:zero] = scores[zero + rules.max_initial_timestamp_index + 1 :] = -np.inf
            elif said[-1] < zero:
                scores[zero : times[-1] + 1] = -np.inf
            elif len(said) > 1 and said[-2] < zero:
                scores[: rules.eos_token_id] = scores[zero : times[-1]] = -np.inf
            else:
                scores[zero:] = -np.inf
            if np.logaddexp.reduce(scores[zero:]) > scores[:zero].max():
                scores[:zero] = -np.inf
        return int(scores.argmax())

    def write(
        self, memories: list[tuple[Memory, Memory]], prompt: list[int], timed: bool
    ) -> list[int]:
        """The tokens of one window. There is no end token among them if the room has run out."""
        logits, caches = self(prompt[0], memories)
        for token in prompt[1:]:
            logits, caches = self(token, memories, caches)
        said = [self.choose(logits, [], timed)]
        room = self.config.max_target_positions - len(prompt)
        while said[-1] != self.decoding.eos_token_id and len(said) < room:
            logits, caches = self(said[-1], memories, caches)
            said.append(self.choose(logits, said, timed))
        return said

    def prompt(self, memories: list[tuple[Memory, Memory]], language: str | None) -> list[int]:
        """The tokens that ask for a transcript: in `language`, or else in the likeliest one."""
        start, known = self.decoding.decoder_start_token_id, self.decoding.lang_to_id
        if not known and language in (None, "en"):
            return [start]
        if language is None:
            scores = self(start, memories)[0].tolist()
            token = max(known.values(), key=lambda each: scores[each])
        elif (token := known.get(f"<|{language}|>", -1)) < 0:
            codes = " ".join(name.strip("<|>") for name in known) or "en"
            raise InputError(f"the model has no language {language!r}, only: {codes}")
        return [start, token, self.decoding.task_to_id["transcribe"]]

    def transcribe(self, sound: Float32[Tensor, "samples"], language: str | None) -> list[int]:
        """The tokens of the text. Each window begins where the last whole phrase has ended."""
        features = log_mel(sound, self.config.num_mel_bins)
        frames, start, zero = features.size(1), 0, self.decoding.no_timestamps_token_id + 1
        prompt: list[int] = []
        tokens: list[int] = []
        while start < frames:
            window = gt.pad(features[:, start : start + WINDOW_FRAMES], (0, WINDOW_FRAMES))
            memories = self.listen(window.narrow(1, 0, WINDOW_FRAMES))
            prompt, timed = prompt or self.prompt(memories, language), frames > WINDOW_FRAMES
            said = self.write(memories, prompt if timed else [*prompt, zero - 1], timed)
            is_whole = said[-1] == self.decoding.eos_token_id
            said = said[:-1] if is_whole else said
            ends = [i for i in range(1, len(said)) if min(said[i - 1], said[i]) >= zero]
            if ends and not (is_whole and said[-2] < zero <= said[-1]):
                said = said[: ends[-1] + 1]
                start += 2 * (said[-2] - zero)
            elif is_whole:
                start += WINDOW_FRAMES
            else:
                seconds = start * HOP // RATE
                raise InputError(f"the text from second {seconds} on exceeds the model's limit")
            tokens += said
        return tokens


def load(name: str, device: str = "cpu") -> Whisper:
    checkpoint = Checkpoint(name)
    config = Config.read(checkpoint.path("config.json"))
    with nn.skip_init():
        model = Whisper(config, Decoding.read(checkpoint.path("generation_config.json")))
    checkpoint.load_into(model, device, renames=RENAMES, unused="^proj_out")
    return model


def main(options: Namespace) -> None:
    sound = read_wav(options.audio).to(options.device)
    model = load(options.model, options.device)
    tokens = model.transcribe(sound, options.language)
    words = [token for token in tokens if token < model.decoding.eos_token_id]
    text.show(Checkpoint(options.model).tokenizer().decode(words).strip())


if __name__ == "__main__":
    parser = pretrained.parser(__doc__, "openai/whisper-tiny")
    parser.add_argument("--audio", required=True, metavar="FILE", help="a WAV file")
    parser.add_argument("--language", help="a code such as en or de; default: the likeliest")
    pretrained.run(main, parser)
