"""Correct models, each with the assertion that it must pass.

Putting the code after `# bug:` in place of its line's code gives a faulty twin, which must fail. The
failure must name the line that is marked `# at`, or else the changed line.
"""

import gradten as gt
from gradten import nn, testing


def tokens(batch=3, length=8):
    return gt.randint(1, 20, (batch, length))


def padding(lengths=(8, 5, 3), length=8):
    return gt.arange(length)[None] >= gt.tensor(lengths)[:, None]


class Attention(nn.Module):
    def __init__(self, width=16, heads=2):
        super().__init__()
        self.heads, self.qkv, self.out = heads, nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.drop = nn.Dropout(0.3)

    def forward(self, x, hide):
        b, t, d = x.shape
        q, k, v = self.qkv(x).reshape(b, t, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        weights = (q @ k.transpose(-1, -2) / 3).masked_fill(hide, -1e9).softmax(-1)
        return x + self.out((self.drop(weights) @ v).transpose(1, 2).reshape(b, t, d))


def future(length):
    return gt.ones(length, length, dtype=gt.bool).triu(1)


def mask_off_by_one():
    table, first, query = nn.Embedding(20, 16), Attention(), nn.Linear(16, 16)

    def model(ids):
        x = first(table(ids), future(ids.shape[1]))
        scores = query(x) @ x.transpose(1, 2) / 8
        hide = gt.ones(ids.shape[1], ids.shape[1]).triu(1)  # bug: hide = gt.ones(ids.shape[1], ids.shape[1]).triu(2)
        weights = (scores - 1e9 * hide).softmax(-1)  # at
        return (weights @ x) @ table.weight.T

    testing.assert_causal(model, tokens(), dim=1)


def heads_split_by_reshape():
    project, last = nn.Linear(12, 12), nn.Linear(12, 5)

    def model(x):
        b, t, _ = x.shape
        h = project(x)
        h = h.reshape(b, t, 3, 4).transpose(1, 2)  # bug: h = h.reshape(b, 3, t, 4)
        h = gt.scaled_dot_product_attention(h, h, h, is_causal=True)
        return last(h.transpose(1, 2).reshape(b, t, 12))

    testing.assert_causal(model, gt.randn(2, 10, 12), dim=1)


def convolution_padded_on_both_sides():
    layers = [nn.Conv1d(4, 4, 3, dilation=2**i) for i in range(3)]

    def model(x):
        for i, layer in enumerate(layers):
            sides = (2 * 2**i, 0)  # bug: sides = (2 * 2**i, 0) if i < 2 else (4, 4)
            x = x + layer(gt.pad(x, sides)).tanh()  # at
        return x

    testing.assert_causal(model, gt.randn(2, 4, 40), dim=-1)


def tokens_shifted_the_wrong_way():
    table, block = nn.Embedding(20, 16), Attention()

    def model(ids):
        x = block(table(ids), future(ids.shape[1]))
        other = gt.pad(x, (0, 0, 1, -1))  # bug: other = gt.pad(x, (0, 0, -1, 1))
        x = 0.5 * x + 0.5 * other
        return block(x, future(ids.shape[1])).flatten(0, 1)

    testing.assert_causal(model, tokens(), dim=1)


def group_norm_over_time():
    conv, group, layer = nn.Conv1d(6, 6, 1), nn.GroupNorm(2, 6), nn.LayerNorm(6)

    def model(x):
        h = conv(x)
        h = layer(h.transpose(1, 2)).transpose(1, 2)  # bug: h = group(h)
        return {"frames": h.relu().cumsum(2), "energy": h.square().mean()}

    testing.assert_causal(model, gt.randn(3, 6, 12), dim=2)


def downsampling_that_looks_ahead():
    down, rnn = nn.Conv1d(3, 8, 4, stride=2), nn.GRU(8, 8, batch_first=True)

    def model(x):
        x = gt.pad(x, (2, 0))  # bug: x = gt.pad(x, (1, 1))
        h = down(x)  # at
        return rnn(h.transpose(1, 2))

    testing.assert_causal(model, gt.randn(2, 3, 16), dim=2)


def router_that_sees_the_whole_sequence():
    router, experts = nn.Linear(8, 4), nn.Embedding(4, 8)

    def model(x):
        context = x.cumsum(1)  # bug: context = x.sum(1, keepdim=True).expand_as(x)
        choice = router(context.detach()).argmax(-1)
        return x + experts(choice)

    testing.assert_causal(model, gt.randn(4, 6, 8), dim=1)


def leak_behind_a_layer_of_zeros():
    block, gate = Attention(), nn.Linear(16, 16)
    nn.init.zeros_(gate.weight)
    nn.init.zeros_(gate.bias)

    def model(x):
        h = block(x, future(x.shape[1]))
        summary = h.cummax(1).values  # bug: summary = h.amax(1, keepdim=True)
        return h * (1 + gate(summary))

    testing.assert_causal(model, gt.randn(2, 7, 16), dim=1)


def recurrence_in_both_directions():
    table, one, both = nn.Embedding(20, 6), nn.LSTM(6, 8), nn.LSTM(6, 4, bidirectional=True)

    def model(ids):
        states, last = one(table(ids))  # bug: states, last = both(table(ids))
        return states, last

    testing.assert_causal(model, tokens(5, 5), dim=0)


def attention_across_the_batch():
    right = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    wrong, head = nn.TransformerEncoderLayer(8, 2, 16), nn.Linear(8, 3)

    def model(x):
        h = right(x)
        h = right(h)  # bug: h = wrong(h)
        return head(h.mean(1))

    testing.assert_independent(model, gt.randn(4, 4, 8), dim=0)


def reshape_in_place_of_transpose():
    rnn, head = nn.GRU(5, 7), nn.Linear(7, 2)

    def model(x):
        b, t, d = x.shape
        steps = x.transpose(0, 1)  # bug: steps = x.reshape(t, b, d)
        _, last = rnn(steps)
        return head(last[0])

    testing.assert_independent(model, gt.randn(4, 6, 5), dim=0)


def scale_from_the_whole_batch():
    conv, head = nn.Conv2d(1, 4, 3), nn.Linear(64, 3)

    def model(images):
        h = conv(images).relu()
        peak = h.detach().amax((1, 2, 3), keepdim=True)  # bug: peak = h.max().item()
        return head(((h / peak * 127).round() / 127).flatten(1))

    testing.assert_independent(model, gt.rand(5, 1, 6, 6), dim=0)


def condition_repeated_in_the_wrong_order():
    mix = nn.Linear(7, 4)

    def model(frames, label):
        b, t, _ = frames.shape
        labels = label.repeat_interleave(t, 0)  # bug: labels = label.repeat(t, 1)
        h = mix(gt.cat([frames.reshape(b * t, 5), labels], 1))  # at
        return h.reshape(b, t, 4)

    testing.assert_independent(model, gt.randn(3, 4, 5), gt.randn(3, 2), dim=0)


def mean_over_the_mask_of_the_whole_batch():
    table = nn.Embedding(20, 8)

    def model(batch):
        keep = batch["mask"].float()[..., None]
        total = (table(batch["ids"]) * keep).sum(1)
        count = keep.sum(1)  # bug: count = keep.sum()
        return total / count

    testing.assert_independent(model, {"ids": tokens(), "mask": ~padding()}, dim=0)


def softmax_over_the_batch():
    body = nn.Sequential(nn.Linear(6, 12), nn.BatchNorm1d(12).eval(), nn.Dropout(0.5), nn.Linear(12, 4))

    def model(x):
        logits = body(x)
        return logits.log_softmax(1)  # bug: return logits.log_softmax(0)

    testing.assert_independent(model, gt.randn(batch=4, feature=6), dim="batch")


def padding_hidden_from_the_queries():
    table, block, project = nn.Embedding(20, 16, padding_idx=0), Attention(), nn.Linear(16, 16)

    def model(ids):
        is_pad = ids == 0
        x = block(table(ids), is_pad[:, None, None, :])
        scores = project(x) @ x.transpose(1, 2) / 8
        scores = scores.masked_fill(is_pad[:, None, :], -1e9)  # bug: scores = scores.masked_fill(is_pad[:, :, None], -1e9)
        weights = scores.softmax(-1)  # at
        return weights @ x

    testing.assert_ignores_masked(model, tokens().masked_fill(padding(), 0), masked=padding())


def maximum_over_the_padding():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def model(x, is_pad):
        h = layer(x, src_key_padding_mask=is_pad)
        return h.masked_fill(is_pad[..., None], -1e9).amax(1)  # bug: return h.amax(1)

    testing.assert_ignores_masked(model, gt.randn(3, 8, 8), padding(), masked=padding())


def convolution_over_the_padding():
    first, second = nn.Conv1d(4, 6, 3, padding=1), nn.Conv1d(6, 6, 3, padding=1)

    def model(x, keep):
        h = first(x * keep).relu()
        h = second(h * keep)
        h = second(h * keep)  # bug: h = second(h + first(x))
        return h * keep

    keep = (~padding()).float()[:, None]
    testing.assert_ignores_masked(model, gt.randn(3, 4, 8), keep, masked=padding())


def last_state_after_the_padding():
    table, rnn = nn.Embedding(20, 6), nn.LSTM(6, 5, batch_first=True)

    def model(ids, lengths):
        states, _ = rnn(table(ids))
        return states[gt.arange(len(ids)), lengths - 1]  # bug: return states[:, -1]

    testing.assert_ignores_masked(model, tokens(), gt.tensor([8, 5, 3]), masked=padding())


def straight_through_the_wrong_way():
    encoder, book, decoder = nn.Linear(5, 4), nn.Embedding(6, 4).freeze(), nn.Linear(4, 5)

    def model(x):
        z = encoder(x)
        near = book(gt.cdist(z, book.weight).argmin(1))
        z = z + (near - z).detach()  # bug: z = near + (z - near).detach()
        return decoder(z)

    testing.assert_gradients_flow(model, gt.randn(7, 5))


def quantised_weights():
    layer = nn.Linear(5, 3)

    def model(x):
        w = layer.weight * 16
        w = w + (w.round() - w).detach()  # bug: w = w.round()
        return gt.linear(x, w / 16, layer.bias)

    testing.assert_gradients_flow(model, gt.randn(4, 5))


def result_that_is_dropped():
    class Adapted(nn.Module):
        def __init__(self):
            super().__init__()
            self.base, self.norm = nn.Linear(6, 6).freeze(), nn.LayerNorm(6)
            self.down, self.up = nn.Linear(6, 2), nn.Linear(2, 6)
            nn.init.zeros_(self.up.weight)

        def forward(self, x):
            h = self.base(x) + self.up(self.down(x))
            h = self.norm(h)  # bug: self.norm(h)
            return h

    testing.assert_gradients_flow(Adapted(), gt.randn(3, 6))


def temperature_as_a_number():
    class Scorer(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.head = nn.Embedding(20, 6), nn.Linear(6, 20)
            self.head.weight = self.table.weight
            self.log_scale = gt.parameter(gt.zeros(()))

        def forward(self, ids):
            scale = self.log_scale.exp()  # bug: scale = self.log_scale.exp().item()
            return (self.head(self.table(ids)) * scale).softmax(-1)

    testing.assert_gradients_flow(Scorer(), tokens())


def softmax_over_one_score():
    score = nn.Linear(6, 1)

    def model(h):
        weights = score(h).softmax(1)  # bug: weights = score(h).softmax(-1)
        return (weights * h).sum(1)

    testing.assert_gradients_flow(model, gt.randn(2, 5, 6))
