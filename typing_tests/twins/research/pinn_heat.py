"""
Physics-informed network for the inverse heat problem

    u_t = kappa * u_xx,  x in [0, 1], t in [0, 1],  u(x, 0) = sin(pi x),  u(0, t) = u(1, t) = 0.

The diffusivity kappa is identified from noisy measurements.
"""
import functools
import time
from collections import OrderedDict

import numpy as np

import gradten as gt
from gradten import nn

KAPPA_TRUE = 0.3
np.random.seed(1234)
gt.manual_seed(1234)


def timed(fn):
    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        start = time.perf_counter()
        result = fn(*args, **kwargs)
        print("%s took %.2f s" % (fn.__name__, time.perf_counter() - start))
        return result

    return wrapper


def exact_solution(x, t):
    return np.sin(np.pi * x) * np.exp(-KAPPA_TRUE * np.pi**2 * t)


def gradients(u, x):
    return gt.autograd.grad(u, x, grad_outputs=gt.ones_like(u), create_graph=True)[0]  # bug: return gt.autograd.grad(u, x, grad_outputs=gt.ones_like(u))[0]


class FourierFeatures(nn.Module):
    def __init__(self, in_dim, n_freq, sigma=1.0):
        super().__init__()
        self.B = gt.buffer(sigma * gt.randn(in_dim, n_freq))
        self.out_dim = 2 * n_freq  # bug: self.out_dim = n_freq

    def forward(self, x):
        proj = x @ self.B
        return gt.cat([gt.sin(proj), gt.cos(proj)], dim=-1)


class DNN(nn.Module):
    def __init__(self, hidden, n_freq):
        super().__init__()
        self.features = FourierFeatures(2, n_freq)
        sizes = [self.features.out_dim] + hidden
        layer_list = []
        for i in range(len(sizes) - 1):
            layer_list.append(("layer_%d" % i, nn.Linear(sizes[i], sizes[i + 1])))
            layer_list.append(("activation_%d" % i, nn.Tanh()))
        layer_list.append(("output", nn.Linear(sizes[-1], 1)))
        self.layers = nn.Sequential(OrderedDict(layer_list))
        self.log_kappa = gt.parameter(gt.tensor([-2.0]))

    def forward(self, x):
        return self.layers(self.features(x))


class PhysicsInformedNN:
    def __init__(self, X_u, u, X_f, hidden):
        self.x_u = gt.tensor(X_u[:, 0:1], dtype=gt.float32)
        self.t_u = gt.tensor(X_u[:, 1:2], dtype=gt.float32)
        self.u = gt.tensor(u, dtype=gt.float32)
        self.x_f = gt.tensor(X_f[:, 0:1], dtype=gt.float32, requires_grad=True)
        self.t_f = gt.tensor(X_f[:, 1:2], dtype=gt.float32, requires_grad=True)  # bug: self.t_f = gt.tensor(X_f[:, 1:2], dtype=gt.float32)
        self.dnn = DNN(hidden, n_freq=6)
        self.optimizer = gt.optim.Adam(self.dnn.parameters(), lr=5e-3)
        self.weights = {"data": 10.0, "pde": 1.0, "bc": 5.0, "ic": 5.0}
        self.history = []

    def net_u(self, x, t):
        return self.dnn(gt.cat([x, t], dim=1))

    def net_f(self, x, t):
        u = self.net_u(x, t)
        u_t = gradients(u, t)
        u_x = gradients(u, x)
        u_xx = gradients(u_x, x)
        return u_t - gt.exp(self.dnn.log_kappa) * u_xx

    def boundary_loss(self, n=15):
        t = gt.rand(n, 1)
        left = self.net_u(gt.zeros_like(t), t)
        right = self.net_u(gt.ones_like(t), t)
        return gt.mean(left**2) + gt.mean(right**2)

    def initial_loss(self, n=17):
        x = gt.linspace(0, 1, n).unsqueeze(1)  # bug: x = gt.linspace(0, 1, n)
        return gt.mse_loss(self.net_u(x, gt.zeros_like(x)), gt.sin(np.pi * x))

    def losses(self):
        return {
            "data": gt.mse_loss(self.net_u(self.x_u, self.t_u), self.u),
            "pde": gt.mean(self.net_f(self.x_f, self.t_f) ** 2),
            "bc": self.boundary_loss(),
            "ic": self.initial_loss(),
        }

    @timed
    def train(self, n_iter):
        self.dnn.train()
        for it in range(n_iter):
            terms = self.losses()
            loss = sum(self.weights[name] * value for name, value in terms.items())
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.history.append(loss.item())
            if it % 4 == 0:
                print("It: %d, Loss: %.3e, kappa: %.4f" % (it, loss.item(), self.dnn.log_kappa.exp().item()))

    def predict(self, X):
        x = gt.tensor(X[:, 0:1], dtype=gt.float32, requires_grad=True)
        t = gt.tensor(X[:, 1:2], dtype=gt.float32, requires_grad=True)
        self.dnn.eval()
        u = self.net_u(x, t)
        f = self.net_f(x, t)
        return u.detach().numpy(), f.detach().numpy()


if __name__ == "__main__":
    N_u, N_f, noise = 25, 60, 0.01
    x = np.linspace(0, 1, 16)
    t = np.linspace(0, 1, 9)
    X, T = np.meshgrid(x, t)
    X_star = np.hstack((X.flatten()[:, None], T.flatten()[:, None]))
    u_star = exact_solution(X, T).flatten()[:, None]  # bug: u_star = exact_solution(X, T).flatten()

    idx = np.random.choice(X_star.shape[0], N_u, replace=False)
    X_u_train = X_star[idx, :]
    u_train = u_star[idx]
    u_train = u_train + noise * np.std(u_train) * np.random.randn(*u_train.shape)
    X_f_train = np.random.rand(N_f, 2)

    model = PhysicsInformedNN(X_u_train, u_train, X_f_train, hidden=[20, 20])
    model.train(8)

    u_pred, f_pred = model.predict(X_star)
    print("Error u: %e" % (np.linalg.norm(u_star - u_pred) / np.linalg.norm(u_star)))
    print("Mean residual: %e" % np.abs(f_pred).mean())
