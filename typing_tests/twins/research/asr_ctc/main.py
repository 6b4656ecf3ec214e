import argparse
import itertools

import gradten as gt
from gradten import nn

from dataset import ALPHABET, Spectrogram, ToneDataset, iterate
from model import DeepSpeech


def get_args():
    parser = argparse.ArgumentParser(description="CTC speech recognition")
    parser.add_argument("--n-fft", type=int, default=32)
    parser.add_argument("--hop", type=int, default=16)
    parser.add_argument("--batch-size", type=int, default=6)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--lr", type=float, default=5e-3)
    return parser.parse_args()


def edit_distance(ref, hyp):
    row = list(range(len(hyp) + 1))
    for i, r in enumerate(ref, 1):
        prev, row = row, [i]
        for j, h in enumerate(hyp, 1):
            row.append(min(prev[j] + 1, row[-1] + 1, prev[j - 1] + (r != h)))
    return row[-1]


def evaluate(model, dataset, batch_size):
    model.eval()
    errors = total = 0
    with gt.no_grad():
        for batch in iterate(dataset, batch_size):
            log_probs, lens = model(batch["feats"], batch["feat_lens"])
            best = log_probs.argmax(dim=2)
            for i, n in enumerate(lens.tolist()):
                hyp = [k for k, _ in itertools.groupby(best[i, :n].tolist()) if k != 0]
                ref = batch["text"][i, : int(batch["text_lens"][i])].tolist()
                errors += edit_distance(ref, hyp)
                total += len(ref)
    return errors / total


def main():
    args = get_args()
    gt.manual_seed(7)
    transform = Spectrogram(args.n_fft, args.hop)
    train_set, dev_set = ToneDataset(12, transform), ToneDataset(5, transform, seed=1)
    model = DeepSpeech(args.n_fft // 2 + 1, len(ALPHABET))
    criterion = nn.CTCLoss(blank=0, zero_infinity=True)
    optimizer = gt.optim.AdamW(model.parameters(), lr=args.lr)

    for epoch in range(args.epochs):
        model.train()
        for batch in iterate(train_set, args.batch_size):
            log_probs, lens = model(batch["feats"], batch["feat_lens"])
            loss = criterion(log_probs.transpose(0, 1), batch["text"], lens, batch["text_lens"])  # missed bug: loss = criterion(log_probs, batch["text"], lens, batch["text_lens"])
            optimizer.zero_grad()
            loss.backward()
            gt.optim.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
        print(f"epoch {epoch} loss {loss.item():.3f} CER {evaluate(model, dev_set, args.batch_size):.2f}")


if __name__ == "__main__":
    main()
