"""How the sandbox fails."""


class SandboxError(Exception):
    """The sandbox cannot start or go on. The first line says why; any more are from a log."""
