"""What runs inside the sandbox's own processes."""
