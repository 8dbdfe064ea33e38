"""A quantum circuit slid over an image, and the polynomial that computes it quickly."""
