"""Running plug-ins. Their public interface is `quotagate.plugins`."""
