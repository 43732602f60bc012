"""`serve --shadow`: what quotagate would do. It takes no lease and writes nothing."""
