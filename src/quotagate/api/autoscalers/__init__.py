"""What Karpenter and cluster-autoscaler say, and what they are told."""
