"""Trace replay through the engine, and its report."""
