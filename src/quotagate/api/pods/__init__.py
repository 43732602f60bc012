"""Pods: their size, their placement, and what we write on them."""
