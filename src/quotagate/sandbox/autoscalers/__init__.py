"""Stand-ins for Karpenter and cluster-autoscaler, and the cloud that they order nodes from."""
