"""What can go wrong with a sandbox."""


class SandboxError(Exception):
    """The sandbox failed, or is not in the state that the caller needs."""


class BadInput(SandboxError):
    """The caller asked for something that cannot work."""
