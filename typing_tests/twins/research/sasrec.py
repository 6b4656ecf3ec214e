"""Self-attentive sequential recommendation (Kang & McAuley, 2018)."""
import argparse

import numpy as np

import gradten as gt
from gradten import nn

parser = argparse.ArgumentParser()
parser.add_argument("--batch_size", default=8, type=int)
parser.add_argument("--lr", default=0.005, type=float)
parser.add_argument("--maxlen", default=10, type=int)
parser.add_argument("--hidden_units", default=12, type=int)
parser.add_argument("--num_blocks", default=2, type=int)
parser.add_argument("--num_heads", default=2, type=int)  # bug: parser.add_argument("--num_heads", default=8, type=int)
parser.add_argument("--num_steps", default=6, type=int)
parser.add_argument("--dropout_rate", default=0.2, type=float)
args = parser.parse_args()


def data_partition(usernum, itemnum):
    user_train, user_test = {}, {}
    for u in range(usernum):
        start, length = np.random.randint(itemnum), np.random.randint(5, 14)
        items = [(start + 2 * k) % itemnum + 1 for k in range(length)]
        user_train[u], user_test[u] = items[:-1], items[-1]
    return user_train, user_test


def left_pad(items, maxlen):
    seq = np.zeros([maxlen], dtype=np.int64)
    items = items[-maxlen:]
    seq[maxlen - len(items) :] = items
    return seq


def sample_batch(user_train, itemnum, batch_size, maxlen):
    users = np.random.randint(len(user_train), size=batch_size)
    seq = np.stack([left_pad(user_train[u][:-1], maxlen) for u in users])
    pos = np.stack([left_pad(user_train[u][1:], maxlen) for u in users])
    neg = np.random.randint(1, itemnum + 1, size=(batch_size, maxlen))
    return gt.from_numpy(seq), gt.from_numpy(pos), gt.from_numpy(neg)


class PointWiseFeedForward(nn.Module):
    def __init__(self, hidden_units, dropout_rate):
        super(PointWiseFeedForward, self).__init__()
        self.conv1 = nn.Conv1d(hidden_units, hidden_units, kernel_size=1)
        self.conv2 = nn.Conv1d(hidden_units, hidden_units, kernel_size=1)
        self.dropout = nn.Dropout(p=dropout_rate)

    def forward(self, inputs):
        outputs = self.dropout(self.conv1(inputs.transpose(-1, -2))).relu()  # bug: outputs = self.dropout(self.conv1(inputs)).relu()
        outputs = self.dropout(self.conv2(outputs)).transpose(-1, -2)
        return outputs + inputs


class SASRec(nn.Module):
    def __init__(self, item_num, args):
        super(SASRec, self).__init__()
        self.item_emb = nn.Embedding(item_num + 1, args.hidden_units, padding_idx=0)  # bug: self.item_emb = nn.Embedding(item_num, args.hidden_units, padding_idx=0)
        self.pos_emb = nn.Embedding(args.maxlen, args.hidden_units)
        self.emb_dropout = nn.Dropout(p=args.dropout_rate)
        self.scale = args.hidden_units**0.5

        self.attention_layernorms = nn.ModuleList()
        self.attention_layers = nn.ModuleList()
        self.forward_layernorms = nn.ModuleList()
        self.forward_layers = nn.ModuleList()
        self.last_layernorm = nn.LayerNorm(args.hidden_units, eps=1e-8)

        for _ in range(args.num_blocks):
            self.attention_layernorms.append(nn.LayerNorm(args.hidden_units, eps=1e-8))
            self.attention_layers.append(nn.MultiheadAttention(args.hidden_units, args.num_heads, args.dropout_rate))
            self.forward_layernorms.append(nn.LayerNorm(args.hidden_units, eps=1e-8))
            self.forward_layers.append(PointWiseFeedForward(args.hidden_units, args.dropout_rate))

    def log2feats(self, log_seqs):
        tl = log_seqs.shape[1]
        seqs = self.item_emb(log_seqs) * self.scale
        seqs = self.emb_dropout(seqs + self.pos_emb(gt.arange(tl)))

        timeline_mask = log_seqs == 0
        seqs = seqs * ~timeline_mask.unsqueeze(-1)
        attention_mask = ~gt.tril(gt.ones((tl, tl), dtype=gt.bool))  # bug: attention_mask = ~gt.tril(gt.ones((tl, tl)))

        for i in range(len(self.attention_layers)):
            seqs = gt.transpose(seqs, 0, 1)
            Q = self.attention_layernorms[i](seqs)
            mha_outputs, _ = self.attention_layers[i](Q, seqs, seqs, attn_mask=attention_mask)
            seqs = gt.transpose(Q + mha_outputs, 0, 1)
            seqs = self.forward_layers[i](self.forward_layernorms[i](seqs))
            seqs = seqs * ~timeline_mask.unsqueeze(-1)

        return self.last_layernorm(seqs)

    def forward(self, log_seqs, pos_seqs, neg_seqs):
        log_feats = self.log2feats(log_seqs)
        pos_logits = (log_feats * self.item_emb(pos_seqs)).sum(dim=-1)
        neg_logits = (log_feats * self.item_emb(neg_seqs)).sum(dim=-1)
        return pos_logits, neg_logits

    def predict(self, log_seqs, item_indices):
        final_feat = self.log2feats(log_seqs)[:, -1, :]
        item_embs = self.item_emb(item_indices)
        return item_embs.matmul(final_feat.unsqueeze(-1)).squeeze(-1)  # bug: return item_embs.matmul(final_feat.unsqueeze(1)).squeeze(-1)


@gt.no_grad()
def evaluate(model, user_train, user_test, itemnum):
    users = sorted(user_train)
    seqs = np.stack([left_pad(user_train[u], args.maxlen) for u in users])
    candidates = np.random.randint(1, itemnum + 1, size=(len(users), 21))
    candidates[:, 0] = [user_test[u] for u in users]
    scores = model.predict(gt.from_numpy(seqs), gt.from_numpy(candidates))
    rank = (-scores).argsort(dim=1).argsort(dim=1)[:, 0]
    hit = (rank < 5).float()
    ndcg = hit / gt.log2(rank.float() + 2)
    return ndcg.mean().item(), hit.mean().item()


if __name__ == "__main__":
    np.random.seed(0)
    gt.manual_seed(0)
    usernum, itemnum = 24, 30
    user_train, user_test = data_partition(usernum, itemnum)

    model = SASRec(itemnum, args)
    for name, param in model.named_parameters():
        if param.dim() > 1:
            nn.init.xavier_normal_(param)

    bce_criterion = nn.BCEWithLogitsLoss()
    adam_optimizer = gt.optim.Adam(model.parameters(), lr=args.lr, betas=(0.9, 0.98))

    model.train()
    for step in range(args.num_steps):
        seq, pos, neg = sample_batch(user_train, itemnum, args.batch_size, args.maxlen)
        pos_logits, neg_logits = model(seq, pos, neg)
        pos_labels, neg_labels = gt.ones(pos_logits.shape), gt.zeros(neg_logits.shape)
        indices = pos != 0
        adam_optimizer.zero_grad()
        loss = bce_criterion(pos_logits[indices], pos_labels[indices])
        loss += bce_criterion(neg_logits[indices], neg_labels[indices])
        loss.backward()
        adam_optimizer.step()
        print("loss in iteration {}: {:.4f}".format(step, loss.item()))

    model.eval()
    print("test (NDCG@5: %.4f, HR@5: %.4f)" % evaluate(model, user_train, user_test, itemnum))
