"""Operations that pick elements by position, by index tensors or by masks."""
