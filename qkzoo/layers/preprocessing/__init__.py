"""Preprocessing that is fitted on training data and then stored in the model, as buffers."""

from qkzoo.layers.preprocessing.base import Fitted, Standardize, fit_preprocessing

__all__ = ["Fitted", "Standardize", "fit_preprocessing"]
