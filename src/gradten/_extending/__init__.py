"""Operations that users define."""
