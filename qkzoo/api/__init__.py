"""The interface for Python: what ``import qkzoo`` offers. Like ``commands``, it only translates."""
