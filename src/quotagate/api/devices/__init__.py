"""Dynamic resource allocation: device classes, slices and claims."""
