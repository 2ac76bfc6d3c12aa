"""Finding what is wrong with a cloud, and what a failure would cost."""
