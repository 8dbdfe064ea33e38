"""A fast, declarative zoo of quantum, Kolmogorov-Arnold and hybrid classifiers."""
