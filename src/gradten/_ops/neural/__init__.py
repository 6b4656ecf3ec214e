"""The operations that the layers of a network are made of."""
