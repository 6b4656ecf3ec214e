import gradten as gt
from gradten import nn


class ConvSubsampling(nn.Module):
    """Halves time once and frequency twice."""

    def __init__(self, idim, channels, odim):
        super().__init__()
        self.conv = nn.Sequential(
            nn.Conv2d(1, channels, 3, stride=2, padding=1),
            nn.BatchNorm2d(channels),
            nn.Hardtanh(0, 20),
            nn.Conv2d(channels, channels, 3, stride=(1, 2), padding=1),
            nn.ReLU(),
        )
        freq = ((idim + 1) // 2 + 1) // 2  # missed bug: freq = idim // 4
        self.out = nn.Linear(channels * freq, odim)

    def forward(self, x, lengths):
        x = self.conv(x.unsqueeze(1))
        b, c, t, f = x.shape
        x = self.out(x.transpose(1, 2).contiguous().view(b, t, c * f))
        return x, (lengths + 1) // 2  # bug: return x, (lengths + 1) / 2


class DeepSpeech(nn.Module):
    def __init__(self, n_feats, n_class, channels=4, rnn_dim=16, dropout=0.1):
        super().__init__()
        self.subsample = ConvSubsampling(n_feats, channels, rnn_dim)
        self.rnn = nn.GRU(rnn_dim, rnn_dim, batch_first=True, bidirectional=True)
        self.classifier = nn.Sequential(
            nn.LayerNorm(rnn_dim * 2),  # bug: nn.LayerNorm(rnn_dim),
            nn.Dropout(dropout),
            nn.Linear(rnn_dim * 2, n_class),
        )

    def forward(self, feats, lengths):
        x, lengths = self.subsample(feats, lengths)
        x, _ = self.rnn(x, lengths=lengths)
        return gt.log_softmax(self.classifier(x), dim=-1), lengths
