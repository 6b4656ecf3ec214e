"""Rules for the operations that layers are made of."""
