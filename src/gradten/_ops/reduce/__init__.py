"""Operations that combine, order or count the elements along dims."""
