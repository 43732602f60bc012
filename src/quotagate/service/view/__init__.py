"""The warm view of the cluster that every replica keeps."""
