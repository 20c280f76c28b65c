"""From the tracks of a site to its people."""
