"""Metrics and figures, computed from scores and trained models."""
