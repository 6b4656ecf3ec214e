import random

import gradten as gt

PAD, BOS, EOS = 0, 1, 2


def make_pairs(n, src_vocab, tgt_vocab, seed):
    """The 'translation' of a sentence is its reversal under a word-for-word map."""
    rnd = random.Random(seed)
    pairs = []
    for _ in range(n):
        src = [rnd.randrange(3, src_vocab) for _ in range(rnd.randint(3, 7))]
        pairs.append((src, [BOS] + [3 + w % (tgt_vocab - 3) for w in reversed(src)] + [EOS]))
    return pairs


def collate(pairs):
    src = [gt.tensor(s) for s, _ in pairs]
    tgt = [gt.tensor(t) for _, t in pairs]
    return {
        "src": gt.pad_sequence(src, batch_first=True, padding_value=PAD),  # bug: "src": gt.pad_sequence(src, padding_value=PAD),
        "src_len": gt.tensor([len(s) for s in src]),
        "tgt": gt.pad_sequence(tgt, batch_first=True, padding_value=PAD),
    }


def iterate(pairs, batch_size):
    for i in range(0, len(pairs), batch_size):
        yield collate(pairs[i : i + batch_size])
