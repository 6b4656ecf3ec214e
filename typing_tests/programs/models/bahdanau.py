"""Recurrent translation with additive attention and a time loop, sequence first."""

import random
from typing import NamedTuple

import gradten as gt
from gradten import Bool, Float, Int64, Size, Tensor, nn


class Encoder(nn.Module):
    def __init__(self, vocab: Size, emb: Size, enc: Size, dec: Size):
        super().__init__()
        self.embedding = nn.Embedding(vocab, emb)
        self.rnn = nn.LSTM(emb, enc, num_layers=2, bidirectional=True, dropout=0.1)
        self.bridge = nn.Linear(enc * 2, dec)

    def forward(
        self, src: Int64[Tensor, "src_len batch"]
    ) -> tuple[Float[Tensor, "src_len batch 2*enc"], Float[Tensor, "batch dec"]]:
        outputs, (hidden, cell) = self.rnn(self.embedding(src))
        hidden = gt.cat((hidden[-2, :, :], hidden[-1, :, :]), dim=1)
        return outputs, gt.tanh(self.bridge(hidden))


class Additive(nn.Module):
    def __init__(self, enc: Size, dec: Size):
        super().__init__()
        self.mix = nn.Linear(enc * 2 + dec, dec)
        self.v = nn.Linear(dec, 1, bias=False)

    def forward(
        self,
        hidden: Float[Tensor, "batch dec"],
        outputs: Float[Tensor, "src_len batch 2*enc"],
        mask: Bool[Tensor, "batch src_len"],
    ) -> Float[Tensor, "batch src_len"]:
        hidden = hidden.unsqueeze(1).repeat(1, outputs.shape[0], 1)
        outputs = outputs.permute(1, 0, 2)
        energy = gt.tanh(self.mix(gt.cat((hidden, outputs), dim=2)))
        return gt.softmax(self.v(energy).squeeze(2).masked_fill(~mask, -1e10), dim=1)


class State(NamedTuple):
    h: Float[Tensor, "batch dec"]
    c: Float[Tensor, "batch dec"]


class Seq2Seq(nn.Module):
    def __init__(self, vocab: Size, emb: Size, enc: Size, dec: Size):
        super().__init__()
        self.encoder = Encoder(vocab, emb, enc, dec)
        self.attention = Additive(enc, dec)
        self.embedding = nn.Embedding(vocab, emb)
        self.cell = nn.LSTMCell(emb + 2 * enc, dec)
        self.out = nn.Linear(dec + 2 * enc + emb, vocab)

    def forward(
        self,
        src: Int64[Tensor, "src_len batch"],
        trg: Int64[Tensor, "trg_len batch"],
        forcing: float = 0.5,
    ) -> Float[Tensor, "trg_len-1 batch vocab"]:
        outputs, hidden = self.encoder(src)
        state = State(hidden, gt.zeros_like(hidden))
        mask = (src != 0).t()
        token = trg[0]
        coverage = 0
        predictions = []
        for t in range(1, trg.shape[0]):
            embedded = self.embedding(token)
            a = self.attention(state.h, outputs, mask)
            coverage = coverage + a
            context = gt.bmm(a.unsqueeze(1), outputs.transpose(0, 1)).squeeze(1)
            state = State(*self.cell(gt.cat([embedded, context], -1), state))
            prediction = self.out(gt.cat([state.h, context, embedded], -1))
            predictions.append(prediction)
            token = trg[t] if random.random() < forcing else prediction.argmax(1)
        self.coverage = coverage
        return gt.stack(predictions)


def train(model: Seq2Seq, batches: list[tuple[Tensor, Tensor]]) -> float:
    model.train()
    running = 0.0
    for src, trg in batches:
        model.zero_grad()
        output = model(src, trg)
        output = output.view(-1, output.shape[-1])
        trg = trg[1:].view(-1)
        loss = gt.nll_loss(gt.log_softmax(output, 1), trg, 1, ignore_index=0)
        loss.backward()
        for p in model.parameters():
            p.assign(p - 0.1 * p.grad.clamp(-1, 1))
        running += loss.item()
    return running / len(batches)


model = Seq2Seq(11, 4, 5, 6)
for name, param in model.named_parameters():
    if "weight_hh" in name:
        nn.init.orthogonal_(param)
    elif "bias" in name:
        nn.init.constant_(param, 0)
train(model, [(gt.randint(1, 11, (n, 3)), gt.randint(1, 11, (n + 1, 3))) for n in (2, 4)])
