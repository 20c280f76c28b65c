"""Finding one person in runs, sites and galleries, and removing them."""
