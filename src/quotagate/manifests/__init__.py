"""Kubernetes objects to engine values, and back."""
