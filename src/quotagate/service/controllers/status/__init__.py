"""Writes conditions on pods, and figures on quotas and PodGroups."""
