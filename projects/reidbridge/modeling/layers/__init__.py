"""The head, and the norms and convolutions that take the place of stock ones."""
