"""Tells how much of a table's preparation a user's scikit-learn model does by itself."""

from typing import Any

_PICKS_OR_ENCODES = (
    *("ColumnTransformer", "FunctionTransformer"),
    *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"),
)


def wants_own_columns(estimator: Any, has_text: bool) -> bool:
    """Whether it picks or encodes columns itself, or has nothing to do but fill gaps its own way.

    A step from outside scikit-learn may do either, so it counts too.
    """
    return (fills_gaps(estimator) and not has_text) or any(
        _is_own_step(part) or _names_categories(part) for part in _parts(estimator)
    )


def fills_gaps(estimator: Any) -> bool:
    kinds = (type(part) for part in _parts(estimator))
    return any("Imputer" in kind.__name__ or kind.__name__ == "MissingIndicator" for kind in kinds)


def with_scaling(estimator: Any) -> Any:
    """Give a lone classifier the scaling that qkzoo's own have. A pipeline decides for itself."""
    from sklearn.pipeline import Pipeline, make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.utils import get_tags

    if any(isinstance(part, Pipeline) for part in _parts(estimator)):
        return estimator
    if not hasattr(estimator, "__sklearn_tags__") or get_tags(estimator).input_tags.positive_only:
        return estimator  # such as a model of counts
    return make_pipeline(StandardScaler().set_output(transform="pandas"), estimator)


def _parts(estimator: Any) -> list[Any]:
    """Return it and every estimator within it."""
    found = [estimator, *estimator.get_params().values()]
    return [part for part in found if hasattr(part, "fit") and not isinstance(part, type)]


def _is_own_step(part: Any) -> bool:
    kind = type(part)
    is_outside = hasattr(part, "transform") and not kind.__module__.startswith("sklearn.")
    return is_outside or kind.__name__ in _PICKS_OR_ENCODES


def _names_categories(part: Any) -> bool:
    """Whether it is told which columns are categories, as gradient boosting can be."""
    return not isinstance(getattr(part, "categorical_features", None), str | None)
