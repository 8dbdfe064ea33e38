"""The state-vector engine, for circuits without noise."""
