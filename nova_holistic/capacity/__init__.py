"""What a cloud has room for: the loss of a domain, and more servers."""
