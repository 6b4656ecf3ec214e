"""A tagger with a conditional random field: the forward algorithm and Viterbi decoding."""

from typing import TypeAlias

import gradten as gt
from gradten import Bool, Float, Int, Size, Tensor, nn

Emissions: TypeAlias = Float[Tensor, "batch seq tags"]
Mask = Bool[Tensor, "batch seq"]


class CRF(nn.Module):
    def __init__(self, tags: Size) -> None:
        super().__init__()
        self.start = gt.parameter(gt.zeros(tags))
        self.end = gt.parameter(gt.zeros(tags))
        self.moves = gt.parameter(gt.rand(tags, tags) * 0.2 - 0.1)

    def gold(
        self, emissions: Emissions, path: Int[Tensor, "batch seq"], mask: Mask
    ) -> Float[Tensor, "batch"]:
        emitted = emissions.gather(2, path.unsqueeze(2)).squeeze(2)
        moved = self.moves[path[:, :-1], path[:, 1:]]
        last = path.gather(1, (mask.long().sum(1) - 1).unsqueeze(1)).squeeze(1)
        score = self.start[path[:, 0]] + (emitted * mask).sum(1) + (moved * mask[:, 1:]).sum(1)
        return score + self.end[last]

    def partition(self, emissions: Emissions, mask: Mask) -> Float[Tensor, "batch"]:
        alpha = self.start + emissions[:, 0]
        for t in range(1, emissions.size(1)):
            paths = alpha.unsqueeze(2) + self.moves + emissions[:, t].unsqueeze(1)
            alpha = gt.where(mask[:, t].unsqueeze(1), gt.logsumexp(paths, dim=1), alpha)
        return gt.logsumexp(alpha + self.end, dim=1)

    def forward(
        self, emissions: Emissions, path: Int[Tensor, "batch seq"], mask: Mask
    ) -> Float[Tensor, ""]:
        return (self.partition(emissions, mask) - self.gold(emissions, path, mask)).mean()

    def decode(self, emissions: Emissions, mask: Mask) -> list[list[int]]:
        score = self.start + emissions[:, 0]
        history = []
        for t in range(1, emissions.size("seq")):
            best, source = (score[:, :, None] + self.moves[None]).max(dim=1)
            score = gt.where(mask[:, t, None], best + emissions[:, t], score)
            history.append(source)
        score += self.end
        paths = []
        for i, length in enumerate(mask.sum(1).tolist()):
            path = [int(score[i].argmax(0).item())]
            for source in reversed(history[: length - 1]):
                path.append(source[i][path[-1]].item())
            paths.append(path[::-1])
        return paths


class Tagger(nn.Module):
    def __init__(self, words: Size, letters: Size, hidden: Size, tags: Size) -> None:
        super().__init__()
        self.word = nn.Embedding.from_pretrained(gt.randn(words, 6), freeze=False)
        self.letter = nn.Embedding(letters, 3)
        self.spelling = nn.Conv1d(3, 4, kernel_size=3, padding="same")
        self.rnn = nn.GRU(6 + 4, hidden // 2, bidirectional=True, batch_first=True)
        self.emit = nn.Linear(hidden, tags)
        self.crf = CRF(tags)

    def forward(
        self, words: Int[Tensor, "batch seq"], chars: Int[Tensor, "batch seq n"]
    ) -> Emissions:
        batch, seq, n = chars.shape
        spelt = self.spelling(self.letter(chars.view(batch * seq, n)).transpose(1, 2))
        spelt = gt.max_pool1d(spelt, spelt.size(2)).view(batch, seq, -1)
        h0 = gt.zeros(2, batch, self.rnn.hidden_size)
        states, _ = self.rnn(gt.cat([self.word(words), spelt], dim=-1), h0)
        return self.emit(states)


tagger = Tagger(words=20, letters=9, hidden=8, tags=5)
lengths = gt.tensor([4, 2, 3])
mask = gt.arange(4).expand(len(lengths), 4) < lengths.unsqueeze(1)
emissions = tagger(gt.randint(0, 20, (3, 4)), gt.randint(0, 9, (3, 4, 6)))
loss = tagger.crf(emissions, gt.randint(0, 5, (3, 4)), mask)
assert loss > 0
loss.backward()
for p in tagger.parameters():
    p.assign(p - 0.1 * p.grad)
assert [len(path) for path in tagger.crf.decode(emissions, mask)] == [4, 2, 3]
