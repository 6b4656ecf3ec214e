"""Operations that users define."""

__all__: list[str] = []
