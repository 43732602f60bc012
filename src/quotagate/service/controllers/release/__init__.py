"""Lets admitted pods through to the scheduler."""
