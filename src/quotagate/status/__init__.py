"""What there is to say of a ClusterState. Commands, pages and metrics only render this."""
