"""VQ-VAE on coloured squares, with a recurrent prior over the code grid."""
import numpy as np

import gradten as gt
from gradten import nn

batch_size = 8
num_training_updates = 5
image_size = 12
num_hiddens = 16
num_residual_hiddens = 6
embedding_dim = 5
num_embeddings = 20
commitment_cost = 0.25
learning_rate = 2e-3


def make_images(n):
    data = np.zeros((n, image_size, image_size, 3), dtype=np.uint8)
    for img in data:
        r, c = np.random.randint(0, image_size - 5, size=2)
        img[r : r + 5, c : c + 5] = np.random.randint(64, 256, size=3)
    return data


def to_tensor(images):
    x = gt.from_numpy(images).float() / 255.0 - 0.5
    return x.permute(0, 3, 1, 2)  # bug: return x


class VectorQuantizer(nn.Module):
    def __init__(self, num_embeddings, embedding_dim, commitment_cost):
        super(VectorQuantizer, self).__init__()
        self._embedding_dim = embedding_dim
        self._num_embeddings = num_embeddings
        self._embedding = nn.Embedding(num_embeddings, embedding_dim)
        self._embedding.weight.data.uniform_(-1 / num_embeddings, 1 / num_embeddings)
        self._commitment_cost = commitment_cost

    def forward(self, inputs):
        # BCHW -> BHWC
        inputs = inputs.permute(0, 2, 3, 1).contiguous()
        input_shape = inputs.shape
        flat_input = inputs.view(-1, self._embedding_dim)
        distances = (
            gt.sum(flat_input**2, dim=1, keepdim=True)
            + gt.sum(self._embedding.weight**2, dim=1)[None, :]
            - 2 * gt.matmul(flat_input, self._embedding.weight.t())  # bug: - 2 * gt.matmul(flat_input, self._embedding.weight)
        )
        indices = gt.argmin(distances, dim=1)
        encodings = gt.one_hot(indices, self._num_embeddings).float()  # bug: encodings = gt.one_hot(indices, self._num_embeddings)
        quantized = gt.matmul(encodings, self._embedding.weight).view(input_shape)

        e_latent_loss = gt.mse_loss(quantized.detach(), inputs)
        q_latent_loss = gt.mse_loss(quantized, inputs.detach())
        loss = q_latent_loss + self._commitment_cost * e_latent_loss

        quantized = inputs + (quantized - inputs).detach()
        avg_probs = gt.mean(encodings, dim=0)
        perplexity = gt.exp(-gt.sum(avg_probs * gt.log(avg_probs + 1e-10)))
        return loss, quantized.permute(0, 3, 1, 2), perplexity, indices.view(input_shape[0], -1)


class Residual(nn.Module):
    def __init__(self, channels, hidden):
        super(Residual, self).__init__()
        self._block = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(channels, hidden, kernel_size=3, padding=1, bias=False),
            nn.ReLU(),
            nn.Conv2d(hidden, channels, kernel_size=1, bias=False),
        )

    def forward(self, x):
        return x + self._block(x)


class Model(nn.Module):
    def __init__(self):
        super(Model, self).__init__()
        self._encoder = nn.Sequential(
            nn.Conv2d(3, num_hiddens // 2, kernel_size=4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(num_hiddens // 2, num_hiddens, kernel_size=4, stride=2, padding=1),
            Residual(num_hiddens, num_residual_hiddens),
        )
        self._pre_vq_conv = nn.Conv2d(num_hiddens, embedding_dim, kernel_size=1)
        self._vq = VectorQuantizer(num_embeddings, embedding_dim, commitment_cost)
        self._decoder = nn.Sequential(
            nn.Conv2d(embedding_dim, num_hiddens, kernel_size=3, padding=1),
            Residual(num_hiddens, num_residual_hiddens),
            nn.ConvTranspose2d(num_hiddens, num_hiddens // 2, kernel_size=4, stride=2, padding=1),
            nn.ReLU(),
            nn.ConvTranspose2d(num_hiddens // 2, 3, kernel_size=4, stride=2, padding=1),  # bug: nn.ConvTranspose2d(num_hiddens // 2, 3, kernel_size=3, stride=2, padding=1),
        )

    def forward(self, x):
        z = self._pre_vq_conv(self._encoder(x))
        loss, quantized, perplexity, codes = self._vq(z)
        return loss, self._decoder(quantized), perplexity, codes


class Prior(nn.Module):
    def __init__(self, n_codes, width=14):
        super(Prior, self).__init__()
        self.embed = nn.Embedding(n_codes, width)
        self.rnn = nn.LSTM(width, width, batch_first=True)
        self.out = nn.Linear(width, n_codes)

    def forward(self, codes):
        h, _ = self.rnn(self.embed(codes))
        return self.out(h)


np.random.seed(0)
gt.manual_seed(0)
training_data = to_tensor(make_images(32))
validation_data = to_tensor(make_images(7))
data_variance = training_data.var().item()

model = Model()
optimizer = gt.optim.Adam(model.parameters(), lr=learning_rate, amsgrad=False)
train_res_recon_error = []
for i in range(num_training_updates):
    data = training_data[gt.randint(0, len(training_data), (batch_size,))]
    optimizer.zero_grad()
    vq_loss, data_recon, perplexity, _ = model(data)
    recon_error = gt.mse_loss(data_recon, data) / data_variance
    (recon_error + vq_loss).backward()
    optimizer.step()
    train_res_recon_error.append(recon_error.item())
print("recon_error: %.3f perplexity: %.3f" % (np.mean(train_res_recon_error), perplexity.item()))

model.eval()
with gt.no_grad():
    train_codes = model(training_data)[3]
    _, valid_recon, _, valid_codes = model(validation_data)
    psnr = -10 * gt.log10(((valid_recon - validation_data) ** 2).mean(dim=(1, 2, 3)))
print("PSNR: %.2f" % psnr.mean().item())

prior = Prior(num_embeddings)
prior_optimizer = gt.optim.Adam(prior.parameters(), lr=1e-2)
criterion = nn.CrossEntropyLoss(dim=2)  # bug: criterion = nn.CrossEntropyLoss(dim=1)
for i in range(4):
    prior_optimizer.zero_grad()
    nll = criterion(prior(train_codes[:, :-1]), train_codes[:, 1:])
    nll.backward()
    prior_optimizer.step()
print("bits/code: %.3f" % (criterion(prior(valid_codes[:, :-1]), valid_codes[:, 1:]).item() / np.log(2)))
