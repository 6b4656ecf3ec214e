"""Attentional encoder-decoder that reverses strings, decoded by beam search."""
import random
from typing import List, Tuple

import gradten as gt
from gradten import Tensor, nn

PAD, SOS, EOS = 0, 1, 2
VOCAB_SIZE = 13
EMB_DIM = 8
ENC_HID_DIM = 10
DEC_HID_DIM = 14
BATCH_SIZE = 6
MAX_LEN = 7


def make_pairs(n: int) -> List[Tuple[List[int], List[int]]]:
    pairs = []
    for _ in range(n):
        src = [random.randrange(3, VOCAB_SIZE) for _ in range(random.randint(3, 5))]
        pairs.append((src, [SOS] + src[::-1] + [EOS]))
    return pairs


def to_batch(pairs) -> Tuple[Tensor, Tensor, Tensor]:
    src = gt.pad_sequence([gt.tensor(s) for s, _ in pairs], padding_value=PAD)
    trg = gt.pad_sequence([gt.tensor(t) for _, t in pairs], padding_value=PAD)
    return src, gt.tensor([len(s) for s, _ in pairs]), trg


class Encoder(nn.Module):
    def __init__(self, input_dim: int, emb_dim: int, enc_hid_dim: int, dec_hid_dim: int):
        super().__init__()
        self.embedding = nn.Embedding(input_dim, emb_dim, padding_idx=PAD)
        self.rnn = nn.GRU(emb_dim, enc_hid_dim, bidirectional=True)
        self.fc = nn.Linear(enc_hid_dim * 2, dec_hid_dim)

    def forward(self, src: Tensor, src_len: Tensor) -> Tuple[Tensor, Tensor]:
        outputs, hidden = self.rnn(self.embedding(src), lengths=src_len)
        hidden = gt.tanh(self.fc(gt.cat((hidden[-2], hidden[-1]), dim=1)))
        return outputs.permute(1, 0, 2), hidden


class Attention(nn.Module):
    def __init__(self, enc_hid_dim: int, dec_hid_dim: int):
        super().__init__()
        self.attn = nn.Linear(enc_hid_dim * 2 + dec_hid_dim, dec_hid_dim)
        self.v = nn.Linear(dec_hid_dim, 1, bias=False)

    def forward(self, hidden: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        hidden = hidden.unsqueeze(1).repeat(1, memory.shape[1], 1)
        energy = gt.tanh(self.attn(gt.cat((hidden, memory), dim=2)))
        scores = self.v(energy).squeeze(2)
        return gt.softmax(scores.masked_fill(~mask, -1e10), dim=1)


class Decoder(nn.Module):
    def __init__(self, output_dim: int, emb_dim: int, enc_hid_dim: int, dec_hid_dim: int, attention: Attention):
        super().__init__()
        self.output_dim = output_dim
        self.attention = attention
        self.embedding = nn.Embedding(output_dim, emb_dim)
        self.rnn = nn.GRUCell(enc_hid_dim * 2 + emb_dim, dec_hid_dim)
        self.fc_out = nn.Linear(enc_hid_dim * 2 + dec_hid_dim + emb_dim, output_dim)  # bug: self.fc_out = nn.Linear(enc_hid_dim * 2 + dec_hid_dim, output_dim)

    def forward(self, token: Tensor, hidden: Tensor, memory: Tensor, mask: Tensor) -> Tuple[Tensor, Tensor]:
        embedded = self.embedding(token)
        a = self.attention(hidden, memory, mask)
        context = gt.bmm(a.unsqueeze(1), memory).squeeze(1)
        hidden = self.rnn(gt.cat((embedded, context), dim=1), hidden)
        return self.fc_out(gt.cat((hidden, context, embedded), dim=1)), hidden


class Seq2Seq(nn.Module):
    def __init__(self, encoder: Encoder, decoder: Decoder):
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def create_mask(self, src: Tensor) -> Tensor:
        return (src != PAD).permute(1, 0)  # bug: return src != PAD

    def forward(self, src: Tensor, src_len: Tensor, trg: Tensor, teacher_forcing_ratio: float = 0.5) -> Tensor:
        trg_len, batch_size = trg.shape
        outputs = gt.zeros(trg_len, batch_size, self.decoder.output_dim)
        memory, hidden = self.encoder(src, src_len)
        mask = self.create_mask(src)
        token = trg[0, :]
        for t in range(1, trg_len):
            output, hidden = self.decoder(token, hidden, memory, mask)
            outputs[t] = output
            top1 = output.argmax(1)  # missed bug: top1 = output.max(1)[0]
            token = trg[t] if random.random() < teacher_forcing_ratio else top1
        return outputs

    @gt.no_grad()
    def beam_search(self, sentence: List[int], beam_size: int = 3, alpha: float = 0.7) -> List[int]:
        src = gt.tensor(sentence).unsqueeze(1)
        memory, hidden = self.encoder(src, gt.tensor([len(sentence)]))
        memory = memory.expand(beam_size, -1, -1)
        hidden = hidden.repeat(beam_size, 1)
        mask = self.create_mask(src).expand(beam_size, -1)
        vocab = self.decoder.output_dim

        seqs = gt.full((beam_size, 1), SOS, dtype=gt.int64)
        scores = gt.full((beam_size,), float("-inf"))
        scores[0] = 0.0
        finished = []
        for step in range(1, MAX_LEN + 1):
            logits, hidden = self.decoder(seqs[:, -1], hidden, memory, mask)
            candidates = scores.unsqueeze(1) + gt.log_softmax(logits, dim=-1)  # bug: candidates = scores + gt.log_softmax(logits, dim=-1)
            scores, flat = candidates.view(-1).topk(beam_size, dim=0)
            origin, words = flat // vocab, flat % vocab
            seqs = gt.cat([seqs[origin], words.unsqueeze(1)], dim=1)
            hidden = hidden.index_select(0, origin)
            for k in range(beam_size):
                if words[k].item() == EOS or step == MAX_LEN:
                    finished.append((scores[k].item() / step**alpha, seqs[k].tolist()))
            scores = scores.masked_fill(words == EOS, float("-inf"))
        return max(finished)[1]


def train(model: Seq2Seq, pairs, optimizer, criterion, clip: float) -> float:
    model.train()
    losses = []
    for i in range(0, len(pairs), BATCH_SIZE):
        src, src_len, trg = to_batch(pairs[i : i + BATCH_SIZE])
        optimizer.zero_grad()
        output = model(src, src_len, trg)
        output = output[1:].view(-1, output.shape[-1])
        loss = criterion(output, trg[1:].reshape(-1))  # bug: loss = criterion(output, trg.reshape(-1))
        loss.backward()
        gt.optim.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


random.seed(1234)
gt.manual_seed(1234)
train_pairs, test_pairs = make_pairs(18), make_pairs(3)

attn = Attention(ENC_HID_DIM, DEC_HID_DIM)
enc = Encoder(VOCAB_SIZE, EMB_DIM, ENC_HID_DIM, DEC_HID_DIM)
dec = Decoder(VOCAB_SIZE, EMB_DIM, ENC_HID_DIM, DEC_HID_DIM, attn)
model = Seq2Seq(enc, dec)
optimizer = gt.optim.Adam(model.parameters(), lr=0.01)
criterion = nn.CrossEntropyLoss(dim=-1, ignore_index=PAD)

for epoch in range(2):
    print(f"Epoch: {epoch + 1:02} | Train Loss: {train(model, train_pairs, optimizer, criterion, 1.0):.3f}")

model.eval()
for source, reference in test_pairs:
    print(source, "->", model.beam_search(source), "ref", reference)
