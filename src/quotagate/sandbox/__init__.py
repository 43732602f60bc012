"""A real Kubernetes control plane on loopback, with simulated nodes and a stand-in kubelet."""
