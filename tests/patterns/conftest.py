from tests.tools.conftest import command, save

__all__ = ["command", "save"]
