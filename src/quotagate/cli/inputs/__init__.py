"""Getting at the files or the cluster that a command is about."""
