"""A fast, declarative zoo of quantum, Kolmogorov-Arnold and hybrid classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING

from qkzoo._native.environment import variables_restored

__version__ = "0.1.0"
__all__ = ["Estimator", "compare", "cross_validate", "load"]

# Each is imported when it is first used, since torch alone takes seconds.
_MODULES = {
    "Estimator": "qkzoo.api.estimator",
    "compare": "qkzoo.api.functions",
    "cross_validate": "qkzoo.api.functions",
    "load": "qkzoo.zoo.loading",
}

if TYPE_CHECKING:
    from qkzoo.api.estimator import Estimator
    from qkzoo.api.functions import compare, cross_validate
    from qkzoo.zoo.loading import load
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'qkzoo' has no attribute {name!r}")
        with variables_restored():
            return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]
