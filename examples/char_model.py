"""Train a language model that guesses each character of a text from the few before it."""

from dataclasses import dataclass

import text
from training import Options, train

import gradten as gt
from gradten import Float, Int64, Size, Tensor, nn


@dataclass
class Settings(Options):
    file: str | None = None
    encoding: str = "utf-8"
    steps: int = 1500
    rate: float = 0.01
    batch: Size = 256
    context: Size = 12
    width: Size = 16
    hidden: Size = 256
    sample: int = 400


class CharModel(nn.Module):
    def __init__(self, vocab: Size, context: Size, width: Size, hidden: Size) -> None:
        super().__init__()
        self.table = gt.parameter(gt.randn(vocab, width))
        self.mix = nn.Linear(context * width, hidden)
        self.head = nn.Linear(hidden, vocab)

    def forward(self, window: Int64[Tensor, "batch context"]) -> Float[Tensor, "batch vocab"]:
        """For each window, the log-probability of each character that may come next."""
        features = gt.embedding(self.table, window).flatten(1)
        logits = self.head(gt.gelu(self.mix(features))).named("batch", "vocab")
        return gt.log_softmax(logits, "vocab")

    def surprise(self, run: Int64[Tensor, "batch context+1"]) -> Float[Tensor, "batch"]:
        """The loss on the last character of each run, given the characters before it."""
        log_probs, targets = self(run[:, :-1]), run[:, -1]
        rows = gt.arange(run.size("batch"), device=run.device)
        return -log_probs[rows, targets]

    def write(self, window: Int64[Tensor, "1 context"], length: int) -> list[int]:
        """Draw `length` characters, one by one, to continue the window."""
        written = []
        for _ in range(length):
            drawn = gt.multinomial(gt.softmax(self(window) / 0.7, -1), 1)
            window = gt.cat([window[:, 1:], drawn], 1)
            written.append(int(drawn))
        return written


def main(settings: Settings) -> None:
    settings.start()
    batch, context = settings.batch, settings.context
    content = text.read(settings.file, context + 1, settings.encoding)
    corpus = text.Corpus(content, settings.device)
    vocab: Size = corpus.vocab
    model = CharModel(vocab, context, settings.width, settings.hidden).to(settings.device)
    train(model, lambda: model.surprise(corpus.windows(batch, context + 1)).mean(), settings)

    with gt.no_grad():
        loss = model.surprise(corpus.windows(64 * batch, context + 1, held_out=True)).mean()
        print(f"held-out loss: {loss:.3f} (unigram baseline: {corpus.unigram_loss():.3f})\n")
        text.show(corpus.decode(model.write(corpus.windows(1, context), settings.sample)))


if __name__ == "__main__":
    main(Settings.parse(__doc__))
