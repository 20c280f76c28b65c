"""The methods that IDM and KRC are compared with, a file each. docs/baselines.md has more."""
