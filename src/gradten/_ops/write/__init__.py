"""Operations that change a tensor in place."""
