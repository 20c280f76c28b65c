#!/usr/bin/env python
"""Train or evaluate; the same as ``reidbridge train``."""

import sys

from reidbridge.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
