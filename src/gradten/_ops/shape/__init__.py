"""Operations that move, cut, join and repeat elements without computing on them."""
