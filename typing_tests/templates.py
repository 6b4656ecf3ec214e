"""The expressions that generated programs are made of.

`X`, `Y` and `Z` stand for tensors, and `I` for a tensor of indices. Each `D` is a dim of `X`, by
name or index, each `P` one by index, each `N` a size, each `K` a small int and each `W` a name.
"""

import re

from tests.ops.table import all_cases

EXPRESSIONS = """
X + Y; X - Y; X * Y; X / Y; X + Y; X * Y; X > Y; X == Y; X & Y; ~X; -X; 2 * X; X / 2; 1.5 - X
X ** 2; X > 0; gt.maximum(X, Y); gt.where(X > 0, Y, Z); gt.where(X, Y, 0); X.masked_fill(Y > 0, 1)
gt.lerp(X, Y, Z); X.clamp(0, 1); gt.relu(X); X.tanh(); gt.gelu(X); X.exp(); X.abs()
X @ Y; X @ Y; X @ Y.mT; X.mT @ Y; gt.linear(X, Y); gt.linear(X, Y, Z); X.outer(Y); gt.dot(X, Y)
gt.bmm(X, Y); gt.cdist(X, Y); gt.einsum("ij,jk->ik", X, Y); gt.einsum("...i,...i->...", X, Y)
gt.einsum("bij,bkj->bik", X, Y); gt.einsum("batch seq, seq -> batch", X, Y)
X.sum(); X.sum(D); X.mean(D); X.sum(D, keepdim=True); X.mean((D, D)); X.amax(D); X.argmax(D)
X.max(D).values; X.min(D, keepdim=True).indices; X.var(D); X.logsumexp(D); X.any(D); X.prod(D)
X.cumsum(D); X.norm(2, D); X.sort(D).values; X.topk(K, D).indices; X.argsort(D)
gt.softmax(X, D); X.log_softmax(D); gt.normalize(X, dim=D); gt.cosine_similarity(X, Y, D)
gt.layer_norm(X, (N,)); gt.dropout(X, 0.5); gt.glu(X, D); gt.embedding(X, I); gt.one_hot(I, N)
gt.mse_loss(X, Y); gt.l1_loss(X, Y, reduction="none"); gt.cross_entropy(X, I, D)
gt.scaled_dot_product_attention(X, Y, Z); gt.conv1d(X, Y); gt.conv1d(X, Y, stride=2, padding=K)
gt.max_pool1d(X, 2); gt.avg_pool2d(X, 2, 1); gt.adaptive_avg_pool1d(X, N); gt.pad(X, (K, K))
gt.interpolate(X, scale_factor=2); X.mT; X.T; X.transpose(D, D); X.permute(D, D); X.permute(D, D, D)
X.movedim(D, P); X.unsqueeze(P); X.squeeze(D); X.flatten(); X.flatten(D); X.flatten(D, D)
X.unflatten(D, (N, -1)); X.reshape(-1); X.reshape(N, -1); X.reshape(-1, N); X.reshape(N, N)
X.reshape(N, N, -1); X.reshape(W=N, W=-1); X.reshape(Y.shape); X.reshape(*X.shape[:-1], K, -1)
X.expand(N, -1); X.expand_as(Y); X.repeat(K, K); X.repeat_interleave(2, D); X.align_as(Y)
X.flip(D); X.roll(1, D); X.tril(); X.diagonal(); X.narrow(D, 0, N); X.unfold(D, 2, K)
gt.cat([X, Y], D); gt.cat((X, Y, X), D); gt.stack([X, Y], P); X.chunk(2, D)[0]; X.chunk(2, D)[-1]
X.split(N, D)[0]; X.split(2, D)[-1]; X.unbind(D)[0]; X.gather(D, I); X.index_select(D, I)
X[0]; X[-1]; X[K]; X[:N]; X[K:]; X[:-1]; X[::2]; X[:, K]; X[:, :N]; X[..., K:]; X[..., None]
X[None]; X[:, None]; X[I]; X[:, I]; X[Y > 0]; X[-N:]; X[1::2]; X[K:N]; X[I, I]
gt.rearrange(X, "a b -> b a"); gt.rearrange(X, "a b c -> (a b) c")
gt.rearrange(X, "... (h c) -> ... h c", h=N); gt.rearrange(X, "batch seq d -> seq (batch d)")
gt.rearrange(X, "a (head c) -> head a c", head=2)
X.named("W"); X.named("W", "W"); X.named("W", None, "W"); X.rename(W="W"); X.unnamed()
X.detach(); X.clone(); X.to(gt.float64); X.to(gt.float32); X.to(gt.int64); X.to(Y.dtype)
X.to_sparse(); X.to_dense(); gt.zeros_like(X); gt.ones(N); gt.ones(N, N); gt.ones(W=N, W=N)
gt.ones(X.shape); gt.eye(N); gt.arange(N); gt.arange(K, N); gt.ones(N, requires_grad=True)
gt.grad(X.sum(), X); nn.Linear(N, N)(X); nn.LayerNorm(N)(X); nn.Conv1d(N, N, 2)(X)
nn.GRU(N, N)(X)[0]; nn.Flatten()(X); nn.Sequential(nn.Linear(N, N), nn.ReLU())(X)
"""

TEMPLATES = [text for line in EXPRESSIONS.strip().splitlines() for text in line.split("; ")]

# Statements that make the tensor `A` of another, `B`, or of an expression `E`. `S` is a new int.
IDIOMS = [
    "S = N\nA = E",
    "S = B.size(0)\nB = B[1:]\nA = gt.ones(S)",
    "S, *_ = B.shape\nA = E",
    "*_, S = B.shape\nA = gt.ones(S, 2)",
    "S = len(B)\nA = gt.ones(S)",
    "S = B.numel()\nA = B.reshape(S)",
    "S = N if flag else 2\nA = gt.ones(S)",
    "S = min(N, 3)\nA = gt.ones(S)",
    "S = N % 3\nA = gt.ones(S)",
    "S = N\nS += 1\nA = gt.ones(S)",
    "S = N\nif flag:\n    S = 2 * S\nA = gt.ones(S)",
    "S = N\nfor _ in range(1 + flag):\n    A = gt.ones(S)\n    S += 1",
    "for S in (N, 2):\n    A = gt.ones(S)",
    "for S in range(1, N + 2):\n    A = gt.ones(S)",
    "A = gt.ones((S := N), S)",
    "A = E\nA += B",
    "A, _ = E, B",
    "A = B\nwhile A.numel() < 9:\n    A = gt.ones(A.numel() + 4)",
    "A = B\nfor S in range(2):\n    if flag and S:\n        break\n    A = A[None]",
    "try:\n    A = B[2]\nexcept (gt.TensorError, IndexError):\n    A = B",
    "with gt.no_grad():\n    A = E",
    "A = E\nif A.ndim > 1 and A.size(0) == 2:\n    A = A.mT",
    "parts = [B]\nif flag:\n    parts.append(B)\nA = gt.cat(parts, 0)",
    "parts = [B, B]\nparts.pop()\nA = gt.stack(parts, 0)",
    "parts = [B, E]\nA = parts[flag]",
    "parts = [B, B]\nparts[flag] = B[None]\nA = parts[0]",
    "parts = [2, N]\nparts[0] = 3\nA = gt.ones(parts)",
    "parts = list(B.shape)\nparts.reverse()\nA = gt.ones(*parts)",
    "parts = {'a': B, 'b': E}\nA = parts['b']",
    "A = gt.stack([E for _ in range(1 + flag)], 0)",
    "A = gt.cat([row[None] for row in B], 0)",
    "A = gt.ones(B.shape[::-1] + (2,))",
    "A = (lambda: E)()",
]


def from_table():
    """The calls of the operation table, with their operands, dims and small ints left open."""
    found = []
    for case in all_cases():
        if re.search(
            r"numpy|parameter|buffer|unchecked|assign|out=|nan|inf| for |cuda|1 [=!]= ", case.call
        ):
            continue
        letters = iter("XYZZZZ")
        open_ = {
            name: "I" if operand.dtype == "int64" and index else next(letters)
            for index, (name, operand) in enumerate(case.operands.items())
        }
        text = re.sub(
            r"""'.*?'|".*?"|(?<![\w.])\w+\b(?!=[^=])""",
            lambda m, o=open_: o.get(m[0], m[0]),
            case.call,
        )
        for operand in case.operands.values():
            for name in filter(None, operand.names):
                text = text.replace(f"'{name}'", "D")
        integer = r"(?<=[ (=\[:])-?[0-9](?=[,)\]:])"
        texts = {text, *(re.sub(integer, letter, text) for letter in "PNK")}
        found += [form.format(own) for own in sorted(texts) for form in ("({})", "({})[-1]")]
    return found
