"""Making tensors: constants, ranges, random numbers and given data."""
