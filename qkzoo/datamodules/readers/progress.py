"""Decides whether downloading and decoding show their progress."""

import logging


def is_quiet() -> bool:
    """Bars go with qkzoo's notices, which the command line shows and a library call does not."""
    return not logging.getLogger(__name__).isEnabledFor(logging.INFO)
