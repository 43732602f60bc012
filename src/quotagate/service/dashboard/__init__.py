"""The read-only dashboard: static files, and the JSON that they ask for."""
