"""A layer that is the argument of another keeps its settings."""
import gradten as gt
from gradten import nn

layer = nn.TransformerEncoderLayer(8, 2, 16)
encoder = nn.TransformerEncoder(layer, num_layers=2)
reveal_type(encoder(gt.zeros(seq=5, batch=2, d=8)))  # is: float32[seq=5, batch=2, d=8] with gradient
encoder(gt.zeros(batch=2, seq=5, d=8))  # tensor-shape: nn.TransformerEncoderLayer: the dim named 'batch' would be read as the sequence
