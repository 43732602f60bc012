"""What `--listen` tells about quotas: metrics, debug routes and the adoption report."""
