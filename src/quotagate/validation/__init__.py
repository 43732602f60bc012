"""What `validate` checks beyond the rules for quotas."""
