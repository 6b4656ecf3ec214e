"""The examples' models, written again in PyTorch."""
