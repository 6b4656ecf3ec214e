"""Multivariate long-term forecasting: DLinear and PatchTST under one experiment class."""
from types import SimpleNamespace

import numpy as np

import gradten as gt
from gradten import nn


class WindowDataset:
    def __init__(self, series, seq_len, pred_len):
        self.series, self.seq_len, self.pred_len = series, seq_len, pred_len

    def __len__(self):
        return len(self.series) - self.seq_len - self.pred_len + 1

    def __getitem__(self, i):
        mid = i + self.seq_len
        return self.series[i:mid], self.series[mid : mid + self.pred_len]


def data_provider(configs, flag):
    rng = np.random.default_rng(0)
    t = np.arange(140)[:, None]
    series = np.sin(2 * np.pi * t / rng.integers(6, 20, configs.enc_in)) + 0.01 * t
    series = series + 0.1 * rng.standard_normal(series.shape)
    series = (series - series[:80].mean(0)) / series[:80].std(0)
    dataset = WindowDataset(series[:80] if flag == "train" else series[80:], configs.seq_len, configs.pred_len)
    order = rng.permutation(len(dataset)) if flag == "train" else np.arange(len(dataset))
    for start in range(0, len(order), configs.batch_size):
        xs, ys = zip(*(dataset[i] for i in order[start : start + configs.batch_size]))
        yield {"x": gt.from_numpy(np.stack(xs)), "y": gt.from_numpy(np.stack(ys))}


class series_decomp(nn.Module):
    def __init__(self, kernel_size):
        super().__init__()
        self.kernel_size = kernel_size
        self.avg = nn.AvgPool1d(kernel_size=kernel_size, stride=1, padding=0)

    def forward(self, x):
        front = x[:, 0:1, :].repeat(1, (self.kernel_size - 1) // 2, 1)
        end = x[:, -1:, :].repeat(1, (self.kernel_size - 1) // 2, 1)
        padded = gt.cat([front, x, end], dim=1)
        trend = self.avg(padded.permute(0, 2, 1)).permute(0, 2, 1)
        return x - trend, trend


class DLinear(nn.Module):
    def __init__(self, configs):
        super().__init__()
        self.decomposition = series_decomp(configs.moving_avg)
        self.Linear_Seasonal = nn.Linear(configs.seq_len, configs.pred_len)
        self.Linear_Trend = nn.Linear(configs.seq_len, configs.pred_len)

    def forward(self, x):
        # x: [Batch, Input length, Channel]
        seasonal, trend = self.decomposition(x)
        out = self.Linear_Seasonal(seasonal.permute(0, 2, 1)) + self.Linear_Trend(trend.permute(0, 2, 1))
        return out.permute(0, 2, 1)  # bug: return out


class PatchTST(nn.Module):
    def __init__(self, configs):
        super().__init__()
        self.patch_len, self.stride = configs.patch_len, configs.stride
        patch_num = (configs.seq_len - configs.patch_len) // configs.stride + 2  # bug: patch_num = (configs.seq_len - configs.patch_len) // configs.stride + 1
        self.W_P = nn.Linear(configs.patch_len, configs.d_model)
        self.W_pos = gt.parameter(0.02 * gt.randn(patch_num, configs.d_model))
        layer = nn.TransformerEncoderLayer(configs.d_model, configs.n_heads, configs.d_ff, dropout=0.1, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, configs.e_layers)
        self.flatten = nn.Flatten(start_dim=-2)
        self.head = nn.Linear(configs.d_model * patch_num, configs.pred_len)

    def forward(self, x):
        means = x.mean(1, keepdim=True).detach()
        stdev = gt.sqrt(gt.var(x, dim=1, keepdim=True, unbiased=False) + 1e-5)
        z = ((x - means) / stdev).permute(0, 2, 1)
        bs, n_vars, _ = z.shape
        z = gt.pad(z, (0, self.stride), mode="replicate")
        z = z.unfold(-1, self.patch_len, self.stride)
        z = gt.reshape(z, (bs * n_vars, z.shape[2], z.shape[3]))
        z = self.encoder(self.W_P(z) + self.W_pos)
        z = gt.reshape(z, (bs, n_vars, z.shape[-2], z.shape[-1]))
        out = self.head(self.flatten(z)).permute(0, 2, 1)
        return out * stdev + means


class Exp_Forecast:
    model_dict = {"DLinear": DLinear, "PatchTST": PatchTST}

    def __init__(self, args, name):
        self.args = args
        self.model = self.model_dict[name](args)
        self.criterion = nn.MSELoss()

    def _process_batch(self, batch):
        batch_x = batch["x"].float()
        batch_y = batch["y"].float()  # bug: batch_y = batch["y"]
        return self.model(batch_x), batch_y

    def train(self):
        model_optim = gt.optim.Adam(self.model.parameters(), lr=self.args.learning_rate)
        self.model.train()
        for epoch in range(self.args.train_epochs):
            train_loss = []
            for batch in data_provider(self.args, "train"):
                model_optim.zero_grad()
                outputs, batch_y = self._process_batch(batch)
                loss = self.criterion(outputs, batch_y)
                train_loss.append(loss.item())
                loss.backward()
                model_optim.step()
            print("Epoch: {0} | Train Loss: {1:.5f}".format(epoch + 1, np.average(train_loss)))

    def test(self):
        preds, trues = [], []
        self.model.eval()
        with gt.no_grad():
            for batch in data_provider(self.args, "test"):
                outputs, batch_y = self._process_batch(batch)
                preds.append(outputs)
                trues.append(batch_y)
        pred = gt.cat(preds, dim=0)  # bug: pred = gt.stack(preds, dim=0)
        true = gt.cat(trues, dim=0)
        print("mse:{:.4f}, mae:{:.4f}".format(gt.mse_loss(pred, true).item(), (pred - true).abs().mean().item()))


if __name__ == "__main__":
    gt.manual_seed(2021)
    args = SimpleNamespace(
        seq_len=24,
        pred_len=10,
        enc_in=3,
        moving_avg=7,  # bug: moving_avg=6,
        patch_len=8,
        stride=4,
        d_model=16,
        n_heads=2,
        d_ff=32,
        e_layers=1,
        batch_size=16,
        train_epochs=2,
        learning_rate=5e-3,
    )
    for model_name in ("DLinear", "PatchTST"):
        exp = Exp_Forecast(args, model_name)
        exp.train()
        exp.test()
