"""Settings: each is a flag, an environment variable and a key of the config file, declared once."""
