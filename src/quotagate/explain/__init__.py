"""Why something waits, and what would let it start."""
