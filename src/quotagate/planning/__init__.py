"""Answers from a fixed set of objects, whether they came from files or from a cluster."""
