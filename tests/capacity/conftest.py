from tests.rebalance.conftest import command, either_way, rebalance, save

__all__ = ["command", "either_way", "rebalance", "save"]
