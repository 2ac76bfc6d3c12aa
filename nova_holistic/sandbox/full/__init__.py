"""The full sandbox: real servers, and a process for each of Nova's services."""
