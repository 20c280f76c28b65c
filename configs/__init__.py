"""The shipped configs, installed as ``reidbridge.configs``."""
