"""Synthetic utterances: every character is a short pure tone."""
import numpy as np

import gradten as gt

ALPHABET = "_abcdef"
SAMPLES_PER_CHAR = 96


class Spectrogram:
    def __init__(self, n_fft, hop_length):
        self.n_fft = n_fft
        self.hop_length = hop_length
        self.window = np.hanning(n_fft)

    def __call__(self, wav):
        starts = range(0, len(wav) - self.n_fft + 1, self.hop_length)
        frames = np.stack([wav[s : s + self.n_fft] * self.window for s in starts])
        spec = np.log1p(np.abs(np.fft.rfft(frames, axis=-1)))
        spec = (spec - spec.mean()) / (spec.std() + 1e-5)
        return gt.from_numpy(spec).float()  # missed bug: return gt.from_numpy(spec)


class ToneDataset:
    def __init__(self, size, transform, seed=0):
        rng = np.random.default_rng(seed)
        t = np.arange(SAMPLES_PER_CHAR)
        self.items = []
        for _ in range(size):
            text = rng.integers(1, len(ALPHABET), size=rng.integers(3, 6))
            wav = np.concatenate([np.sin(2 * np.pi * 0.06 * c * t) for c in text])
            wav += 0.05 * rng.standard_normal(len(wav))
            self.items.append((transform(wav), gt.tensor(text.tolist())))

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


def collate(items):
    feats, texts = zip(*items)
    return {
        "feats": gt.pad_sequence(list(feats), batch_first=True),
        "feat_lens": gt.tensor([len(f) for f in feats]),
        "text": gt.pad_sequence(list(texts), batch_first=True),
        "text_lens": gt.tensor([len(t) for t in texts]),
    }


def iterate(dataset, batch_size):
    for start in range(0, len(dataset), batch_size):
        stop = min(start + batch_size, len(dataset))
        yield collate([dataset[i] for i in range(start, stop)])
