"""Kubernetes objects to engine values and back, with our CRDs and the rules for quotas."""
