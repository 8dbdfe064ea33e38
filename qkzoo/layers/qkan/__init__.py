"""A KAN as a quantum circuit: its graph, its edges as gates, and angles from a trained KAN."""
