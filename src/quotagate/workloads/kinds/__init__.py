"""The kinds of owner, and the pods that each makes."""
