"""Answering the API's questions. Nothing here writes anything."""
