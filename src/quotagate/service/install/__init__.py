"""What quotagate puts into a cluster, keeps there, and takes out again."""
