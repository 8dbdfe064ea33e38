"""Figures of a trained model's parts. ``qkzoo.experiments.explain`` picks those that apply."""
