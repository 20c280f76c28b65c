"""Loss heads: what they are given, and a file for each."""
