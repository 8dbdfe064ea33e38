"""The Pauli-basis engine, which is exact with noise."""
