"""Events about objects that are valid, and still will not do what was meant."""
