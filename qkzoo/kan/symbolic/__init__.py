"""Fits symbolic functions to a KAN's curves, and writes the network out as a formula."""
