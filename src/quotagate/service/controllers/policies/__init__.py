"""Measures budgets and past borrowing, and writes the status of QuotaPolicies."""
