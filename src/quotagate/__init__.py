"""Hierarchical elastic quota for Kubernetes."""
