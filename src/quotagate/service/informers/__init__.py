"""The watches that keep a ClusterState current."""
