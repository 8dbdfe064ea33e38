"""Turns a PennyLane function into a ``Circuit``, and notices when that must be done again."""
