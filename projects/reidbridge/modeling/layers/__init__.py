"""The head, and the norms that take the place of stock ones."""
