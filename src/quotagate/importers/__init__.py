"""Converting other quota systems' objects and settings."""
