"""Lets ``python -m qkzoo`` and ``torchrun -m qkzoo`` run the command."""

import sys

from qkzoo.cli import main

if __name__ == "__main__":
    sys.exit(main())
