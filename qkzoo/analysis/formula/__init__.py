"""A symbolic model's formula as people read it: printed, and evaluated from that very text."""
