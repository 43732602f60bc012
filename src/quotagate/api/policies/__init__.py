"""QuotaPolicies."""
