"""Evicts pods and suspends jobs, with notice."""
