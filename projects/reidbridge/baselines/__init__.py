"""The methods that IDM and KRC are compared with, a file each. docs/methods.md has more."""
