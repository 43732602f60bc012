"""Replaying a trace in several ways, and measuring each."""
