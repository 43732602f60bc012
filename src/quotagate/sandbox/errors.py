"""How the sandbox fails."""


class SandboxError(Exception):
    """The sandbox cannot start or go on. The message says why."""
