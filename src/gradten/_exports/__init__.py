"""The names that `gradten` exports, in two modules that the package imports on first use."""
