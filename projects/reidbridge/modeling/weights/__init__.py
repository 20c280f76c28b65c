"""Reading weight files of any origin, and loading them strictly."""
