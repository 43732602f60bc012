"""Results as text or data."""
