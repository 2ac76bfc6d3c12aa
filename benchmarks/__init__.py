"""The holistic scheduler beside Nova's own, on clouds of up to 100,000 hosts."""
