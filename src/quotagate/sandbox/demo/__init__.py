"""The story that `make demo` tells and checks."""
