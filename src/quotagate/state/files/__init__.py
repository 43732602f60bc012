"""Filling a ClusterState from files, as `kubectl apply` and our webhook would."""
