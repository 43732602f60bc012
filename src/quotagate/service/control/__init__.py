"""What only the leader does: decide, release, evict and report."""
