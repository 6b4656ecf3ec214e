"""Shape strings count in the library's own signatures."""
from gradten import nn

reveal_type(nn.Transformer.generate_square_subsequent_mask(5))  # is: float32[5, 5]
