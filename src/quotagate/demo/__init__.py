"""The story that `quotagate demo` plays on a real control plane."""
