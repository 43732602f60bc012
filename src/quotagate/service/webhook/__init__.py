"""Answers the admission reviews of the API server."""
