"""
Physics-informed network for the inverse heat problem

    u_t = kappa * u_xx,   x in [0, 1],  t in [0, 0.5]

kappa is identified from noisy sensor readings. Everything is in double precision.
"""
import time
from collections import OrderedDict
from functools import wraps

import numpy as np

import gradten as gt
from gradten import nn

np.random.seed(1234)
gt.manual_seed(1234)

KAPPA = 0.3
N_u, N_b, N_f = 30, 12, 64
N_FREQ = 5


def timed(fn):
    @wraps(fn)
    def wrapper(*args, **kwargs):
        start = time.perf_counter()
        result = fn(*args, **kwargs)
        print("%s took %.2fs" % (fn.__name__, time.perf_counter() - start))
        return result

    return wrapper


def exact(x, t):
    return np.sin(np.pi * x) * np.exp(-KAPPA * np.pi**2 * t)


def d(y, x):
    return gt.autograd.grad(y, x, grad_outputs=gt.ones_like(y), create_graph=True)[0]  # bug: return gt.autograd.grad(y, x, grad_outputs=gt.ones_like(y))[0]


class FourierFeatures(nn.Module):
    def __init__(self, in_dim, n_freq, sigma=1.0):
        super().__init__()
        self.B = gt.buffer(sigma * gt.randn(in_dim, n_freq))

    def forward(self, z):
        proj = z @ self.B
        return gt.cat([gt.sin(proj), gt.cos(proj)], dim=-1)


class DNN(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.depth = len(layers) - 1
        self.features = FourierFeatures(2, N_FREQ)
        layer_list = []
        for i in range(self.depth - 1):
            layer_list.append(("layer_%d" % i, nn.Linear(layers[i], layers[i + 1])))
            layer_list.append(("activation_%d" % i, nn.Tanh()))
        layer_list.append(("output", nn.Linear(layers[-2], layers[-1])))
        self.layers = nn.Sequential(OrderedDict(layer_list))

    def forward(self, z):
        return self.layers(self.features(z))


class PhysicsInformedNN:
    def __init__(self, X_u, u, X_f, layers, lb, ub):
        self.lb = gt.tensor(lb)
        self.ub = gt.tensor(ub)
        self.x_u = gt.tensor(X_u[:, 0:1])
        self.t_u = gt.tensor(X_u[:, 1:2])
        self.u = gt.tensor(u)
        self.x_f = gt.tensor(X_f[:, 0:1], requires_grad=True)
        self.t_f = gt.tensor(X_f[:, 1:2], requires_grad=True)  # bug: self.t_f = gt.tensor(X_f[:, 1:2])

        self.dnn = DNN(layers).to(gt.float64)
        self.log_kappa = gt.parameter(gt.zeros(1, dtype=gt.float64))
        self.optimizer = gt.optim.Adam(
            [{"params": self.dnn.parameters()}, {"params": [self.log_kappa], "lr": 5e-2}], lr=1e-2
        )
        self.scheduler = gt.optim.lr_scheduler.ExponentialLR(self.optimizer, gamma=0.98)
        self.history = []

    def net_u(self, x, t):
        z = gt.cat([x, t], dim=1)
        return self.dnn(2.0 * (z - self.lb) / (self.ub - self.lb) - 1.0)

    def net_f(self, x, t):
        u = self.net_u(x, t)
        u_t = d(u, t)
        u_xx = d(d(u, x), x)
        return u_t - gt.exp(self.log_kappa) * u_xx

    def boundary_loss(self):
        t = 0.5 * gt.rand(N_b, 1, dtype=gt.float64)  # bug: t = 0.5 * gt.rand(N_b, 1)
        left = self.net_u(gt.zeros_like(t), t)
        right = self.net_u(gt.ones_like(t), t)
        return gt.mean(left**2) + gt.mean(right**2)

    @timed
    def train(self, nIter):
        self.dnn.train()
        for it in range(nIter):
            loss_u = gt.mse_loss(self.net_u(self.x_u, self.t_u), self.u)
            loss_f = gt.mean(self.net_f(self.x_f, self.t_f) ** 2)
            loss = 10.0 * loss_u + loss_f + self.boundary_loss()

            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.scheduler.step()
            self.history.append(loss.item())
            if it % 5 == 0:
                print("It: %d, Loss: %.3e, kappa: %.3f" % (it, loss.item(), self.log_kappa.exp().item()))

    def predict(self, X):
        x = gt.tensor(X[:, 0:1], requires_grad=True)
        t = gt.tensor(X[:, 1:2], requires_grad=True)
        self.dnn.eval()
        return self.net_u(x, t).detach().numpy(), self.net_f(x, t).detach().numpy()


if __name__ == "__main__":
    layers = [2 * N_FREQ, 16, 16, 1]  # bug: layers = [N_FREQ, 16, 16, 1]

    x = np.linspace(0, 1, 17)
    t = np.linspace(0, 0.5, 9)
    X, T = np.meshgrid(x, t)
    X_star = np.hstack((X.flatten()[:, None], T.flatten()[:, None]))
    u_star = exact(X, T).flatten()[:, None]
    lb, ub = X_star.min(0), X_star.max(0)

    idx = np.random.choice(X_star.shape[0], N_u, replace=False)
    X_u_train = X_star[idx, :]
    u_train = u_star[idx, :]  # bug: u_train = u_star[idx, 0]
    u_train = u_train + 0.01 * np.random.randn(*u_train.shape)
    X_f_train = lb + (ub - lb) * np.random.rand(N_f, 2)

    model = PhysicsInformedNN(X_u_train, u_train, X_f_train, layers, lb, ub)
    model.train(15)

    u_pred, f_pred = model.predict(X_star)
    print("Error u: %e" % (np.linalg.norm(u_star - u_pred) / np.linalg.norm(u_star)))
    print("Mean residual: %e" % np.abs(f_pred).mean())
