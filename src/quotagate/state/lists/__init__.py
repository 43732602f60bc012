"""Filling a ClusterState from lists, as far as a user's rights go."""
