"""A fast, declarative zoo of quantum, Kolmogorov-Arnold and hybrid classifiers."""

__version__ = "0.1.0"
