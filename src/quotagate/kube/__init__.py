"""A thin Kubernetes client: requests, list and watch, and leader election."""
