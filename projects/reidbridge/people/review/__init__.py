"""Asking a user who is who, and keeping the answers."""
