"""Keeps each namespace's copy of its own quotas and usage."""
