"""The real decoder and feeds, at a size that no sandbox reaches."""
