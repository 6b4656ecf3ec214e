"""Attention-based neural machine translation on a toy corpus."""
import logging
from dataclasses import dataclass

import gradten as gt
from corpus import PAD, iterate, make_pairs
from seq2seq import Decoder, Encoder, Seq2Seq

log = logging.getLogger("nmt")


@dataclass(frozen=True)
class HParams:
    src_vocab: int = 23
    tgt_vocab: int = 19
    emb_dim: int = 10
    enc_hid: int = 12
    dec_hid: int = 16
    dropout: float = 0.1
    batch_size: int = 11
    epochs: int = 2
    lr: float = 1e-2


def build_model(hp: HParams) -> Seq2Seq:
    encoder = Encoder(hp.src_vocab, hp.emb_dim, hp.enc_hid, hp.dec_hid)
    decoder = Decoder(hp.tgt_vocab, hp.emb_dim, hp.enc_hid, hp.dec_hid, hp.dropout)
    return Seq2Seq(encoder, decoder)


class Trainer:
    def __init__(self, model: Seq2Seq, hp: HParams):
        self.model, self.hp = model, hp
        self.optimizer = gt.optim.Adam(model.parameters(), lr=hp.lr)
        self.criterion = gt.nn.CrossEntropyLoss(-1, ignore_index=PAD, label_smoothing=0.1)

    def train_epoch(self, pairs) -> float:
        self.model.train()
        total = 0.0
        for batch in iterate(pairs, self.hp.batch_size):
            logits = self.model(batch["src"], batch["src_len"], batch["tgt"][:, :-1])  # bug: logits = self.model(batch["src"], batch["src_len"], batch["tgt"])
            loss = self.criterion(logits.flatten(0, 1), batch["tgt"][:, 1:].flatten())
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step(max_norm=1.0)
            total += loss.item()
        return total

    def evaluate(self, pairs) -> float:
        self.model.eval()
        correct = count = 0
        with gt.no_grad():
            for batch in iterate(pairs, self.hp.batch_size):
                ref = batch["tgt"][:, 1:]
                hyp = self.model.greedy_decode(batch["src"], batch["src_len"], ref.size(1))
                correct += int(((hyp == ref) & (ref != PAD)).sum())
                count += int((ref != PAD).sum())
        return correct / count


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    gt.manual_seed(3)
    hp = HParams()
    train_pairs = make_pairs(22, hp.src_vocab, hp.tgt_vocab, seed=0)
    dev_pairs = make_pairs(8, hp.src_vocab, hp.tgt_vocab, seed=1)
    trainer = Trainer(build_model(hp), hp)
    for epoch in range(hp.epochs):
        log.info("epoch %d loss %.3f", epoch, trainer.train_epoch(train_pairs))
    log.info("token accuracy %.3f", trainer.evaluate(dev_pairs))
