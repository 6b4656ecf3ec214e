import gradten as gt
from corpus import BOS, PAD
from gradten import Tensor, nn


class Encoder(nn.Module):
    def __init__(self, vocab: int, emb_dim: int, enc_hid: int, dec_hid: int):
        super().__init__()
        self.embedding = nn.Embedding(vocab, emb_dim, padding_idx=PAD)
        self.rnn = nn.GRU(emb_dim, enc_hid, batch_first=True, bidirectional=True)
        self.fc = nn.Linear(enc_hid * 2, dec_hid)

    def forward(self, src: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        outputs, hidden = self.rnn(self.embedding(src), lengths=lengths)
        hidden = gt.tanh(self.fc(gt.cat((hidden[-2], hidden[-1]), dim=1)))
        return outputs, hidden


class AdditiveAttention(nn.Module):
    def __init__(self, key_size: int, query_size: int, attn_size: int = 9):
        super().__init__()
        self.key_layer = nn.Linear(key_size, attn_size, bias=False)
        self.query_layer = nn.Linear(query_size, attn_size)
        self.energy_layer = nn.Linear(attn_size, 1, bias=False)

    def forward(self, query: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        energy = gt.tanh(self.key_layer(memory) + self.query_layer(query).unsqueeze(1))
        scores = self.energy_layer(energy).squeeze(2)
        alphas = gt.softmax(scores.masked_fill(~mask, -1e9), dim=1)
        return gt.bmm(alphas.unsqueeze(1), memory).squeeze(1)  # bug: return gt.bmm(alphas.unsqueeze(2), memory).squeeze(1)


class Decoder(nn.Module):
    def __init__(self, vocab: int, emb_dim: int, enc_hid: int, dec_hid: int, dropout: float):
        super().__init__()
        self.embedding = nn.Embedding(vocab, emb_dim, padding_idx=PAD)
        self.attention = AdditiveAttention(2 * enc_hid, dec_hid)
        self.cell = nn.GRUCell(emb_dim + 2 * enc_hid, dec_hid)  # bug: self.cell = nn.GRUCell(emb_dim + enc_hid, dec_hid)
        self.fc_out = nn.Linear(dec_hid + 2 * enc_hid + emb_dim, vocab)
        self.dropout = nn.Dropout(dropout)

    def forward(self, token: Tensor, hidden: Tensor, memory: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.dropout(self.embedding(token))
        context = self.attention(hidden, memory, mask)
        hidden = self.cell(gt.cat((embedded, context), dim=1), hidden)
        return self.fc_out(gt.cat((hidden, context, embedded), dim=1)), hidden


class Seq2Seq(nn.Module):
    def __init__(self, encoder: Encoder, decoder: Decoder):
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    def forward(self, src: Tensor, src_len: Tensor, tgt_in: Tensor) -> Tensor:
        memory, hidden = self.encoder(src, src_len)
        mask = src != PAD
        outputs = []
        for t in range(tgt_in.size(1)):
            logits, hidden = self.decoder(tgt_in[:, t], hidden, memory, mask)
            outputs.append(logits)
        return gt.stack(outputs, dim=1)

    def greedy_decode(self, src: Tensor, src_len: Tensor, max_len: int) -> Tensor:
        memory, hidden = self.encoder(src, src_len)
        token = gt.full((src.size(0),), BOS, dtype=gt.int64)
        result = []
        for _ in range(max_len):
            logits, hidden = self.decoder(token, hidden, memory, src != PAD)
            token = logits.argmax(dim=1)  # bug: token = logits.max(dim=1)[0]
            result.append(token)
        return gt.stack(result, dim=1)
