"""YAML and JSON files, as Kubernetes objects."""
