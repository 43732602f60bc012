"""quotagate beside its alternatives, on the real control plane."""
