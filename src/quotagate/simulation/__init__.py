"""A simulated cluster around the engine, for `plan`, `explain` and `simulate`."""
