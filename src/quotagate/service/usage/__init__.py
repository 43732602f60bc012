"""Resource-hours by quota and day: measured by the leader, and kept in ConfigMaps."""
