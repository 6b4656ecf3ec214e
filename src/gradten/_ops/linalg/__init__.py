"""Linear algebra: products of matrices and vectors, and diagonals."""
