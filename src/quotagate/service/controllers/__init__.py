"""What the leader does: it decides, and writes to the cluster."""
