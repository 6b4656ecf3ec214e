"""A small decoder-only language model with rotary embeddings and grouped-query attention."""
import math
from dataclasses import dataclass

import gradten as gt
from gradten import Float, Int, Tensor, nn

TEXT = "the quick brown fox jumps over the lazy dog. pack my box with five dozen liquor jugs. " * 8


@dataclass
class ModelArgs:
    vocab_size: int
    dim: int = 32
    n_layers: int = 2
    n_heads: int = 4
    n_kv_heads: int = 2
    hidden_dim: int = 56
    max_seq_len: int = 12
    rope_theta: float = 10000.0


def precompute_rope(head_dim: int, length: int, theta: float) -> tuple[Tensor, Tensor]:
    freqs = gt.exp(-math.log(theta) * gt.arange(0, head_dim, 2).float() / head_dim)
    angles = gt.outer(gt.arange(length, dtype=gt.float32), freqs)
    angles = gt.cat([angles, angles], dim=-1)
    return angles.cos(), angles.sin()


def apply_rope(x: Float[Tensor, "b h t c"], cos: Float[Tensor, "t c"], sin: Float[Tensor, "t c"]) -> Float[Tensor, "b h t c"]:
    x1, x2 = x.chunk(2, dim=-1)
    return x * cos + gt.cat([-x2, x1], dim=-1) * sin


class Attention(nn.Module):
    def __init__(self, args: ModelArgs) -> None:
        super().__init__()
        self.n_heads, self.n_kv_heads = args.n_heads, args.n_kv_heads
        self.head_dim = args.dim // args.n_heads
        self.wq = nn.Linear(args.dim, args.n_heads * self.head_dim, bias=False)
        self.wk = nn.Linear(args.dim, args.n_kv_heads * self.head_dim, bias=False)
        self.wv = nn.Linear(args.dim, args.n_kv_heads * self.head_dim, bias=False)
        self.wo = nn.Linear(args.n_heads * self.head_dim, args.dim, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        bsz, seqlen, _ = x.shape
        q = self.wq(x).view(bsz, seqlen, self.n_heads, self.head_dim).transpose(1, 2)
        k = self.wk(x).view(bsz, seqlen, self.n_kv_heads, self.head_dim).transpose(1, 2)
        v = self.wv(x).view(bsz, seqlen, self.n_kv_heads, self.head_dim).transpose(1, 2)
        q, k = apply_rope(q, cos, sin), apply_rope(k, cos, sin)
        n_rep = self.n_heads // self.n_kv_heads
        k = k.repeat_interleave(n_rep, dim=1)  # bug: k = k.repeat_interleave(n_rep, dim=2)
        v = v.repeat_interleave(n_rep, dim=1)
        out = gt.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.wo(out.transpose(1, 2).contiguous().view(bsz, seqlen, -1))


class FeedForward(nn.Module):
    def __init__(self, dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.w1 = nn.Linear(dim, hidden_dim, bias=False)
        self.w2 = nn.Linear(hidden_dim, dim, bias=False)  # bug: self.w2 = nn.Linear(dim, hidden_dim, bias=False)
        self.w3 = nn.Linear(dim, hidden_dim, bias=False)

    def forward(self, x: Float[Tensor, "batch seq d"]) -> Float[Tensor, "batch seq d"]:
        return self.w2(gt.silu(self.w1(x)) * self.w3(x))


class TransformerBlock(nn.Module):
    def __init__(self, args: ModelArgs) -> None:
        super().__init__()
        self.attention = Attention(args)
        self.feed_forward = FeedForward(args.dim, args.hidden_dim)
        self.attention_norm = nn.RMSNorm(args.dim)
        self.ffn_norm = nn.RMSNorm(args.dim)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        h = x + self.attention(self.attention_norm(x), cos, sin)
        return h + self.feed_forward(self.ffn_norm(h))


class Llama(nn.Module):
    def __init__(self, args: ModelArgs) -> None:
        super().__init__()
        self.args = args
        self.tok_embeddings = nn.Embedding(args.vocab_size, args.dim)
        self.layers = nn.ModuleList([TransformerBlock(args) for _ in range(args.n_layers)])
        self.norm = nn.RMSNorm(args.dim)
        self.output = nn.Linear(args.dim, args.vocab_size, bias=False)
        self.tok_embeddings.weight = self.output.weight
        cos, sin = precompute_rope(args.dim // args.n_heads, args.max_seq_len, args.rope_theta)
        self.cos = gt.buffer(cos)
        self.sin = gt.buffer(sin)

    def forward(self, tokens: Int[Tensor, "batch seq"]) -> Float[Tensor, "batch seq vocab"]:
        seqlen = tokens.size(1)
        h = self.tok_embeddings(tokens)
        for layer in self.layers:
            h = layer(h, self.cos[:seqlen], self.sin[:seqlen])
        return self.output(self.norm(h))

    @gt.no_grad()
    def generate(self, idx: Tensor, max_new_tokens: int, temperature: float = 0.8, top_k: int = 5) -> Tensor:
        for _ in range(max_new_tokens):
            idx_cond = idx[:, -self.args.max_seq_len :]  # bug: idx_cond = idx
            logits = self(idx_cond)[:, -1, :].unnamed() / temperature
            v, _ = gt.topk(logits, top_k, dim=-1)
            logits = logits.masked_fill(logits < v[:, -1:], -float("inf"))
            idx_next = gt.multinomial(gt.softmax(logits, dim=-1), num_samples=1)
            idx = gt.cat((idx, idx_next), dim=1)
        return idx


def get_batch(data: Tensor, batch_size: int, block_size: int) -> tuple[Tensor, Tensor]:
    ix = gt.randint(len(data) - block_size - 1, (batch_size,)).tolist()
    x = gt.stack([data[i : i + block_size] for i in ix])
    y = gt.stack([data[i + 1 : i + 1 + block_size] for i in ix])  # bug: y = gt.stack([data[i + 1 : i + block_size] for i in ix])
    return x, y


def lm_loss(logits: Float[Tensor, "batch seq vocab"], targets: Int[Tensor, "batch seq"]) -> Float[Tensor, ""]:
    return gt.cross_entropy(logits.reshape(-1, logits.size(-1)), targets.reshape(-1), -1)


def main() -> None:
    gt.manual_seed(1337)
    chars = sorted(set(TEXT))
    stoi = {ch: i for i, ch in enumerate(chars)}
    data = gt.tensor([stoi[c] for c in TEXT], dtype=gt.int64)
    split = int(0.9 * len(data))
    train_data, val_data = data[:split], data[split:]

    args = ModelArgs(vocab_size=len(chars))
    model = Llama(args)
    optimizer = gt.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.1)
    schedule = gt.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=6, warmup=2)
    for it in range(8):
        x, y = get_batch(train_data, 6, args.max_seq_len)
        loss = lm_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        gt.optim.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()

    model.eval()
    with gt.no_grad():
        x, y = get_batch(val_data, 5, args.max_seq_len)
        print(f"val ppl {lm_loss(model(x), y).exp().item():.2f}")
    prompt = gt.tensor([stoi[c] for c in "the quick "])[None, :]  # bug: prompt = gt.tensor([stoi[c] for c in "the quick "])
    print("".join(chars[i] for i in model.generate(prompt, 6)[0].tolist()))


if __name__ == "__main__":
    main()
