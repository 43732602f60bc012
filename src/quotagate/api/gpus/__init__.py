"""One GPU is one GPU, by any name: how each system asks for part of a card."""
