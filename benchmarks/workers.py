"""Times a cross-validation and a study on one worker and on two, and checks that they agree.

    python benchmarks/workers.py

It times calls from Python, so imports are left out, and the start of the workers is not.
"""

from functools import partial

import pandas as pd
from sklearn.datasets import load_breast_cancer
from timing import header, row, side_by_side

import qkzoo

TARGET = 1.7
X, Y = load_breast_cancer(return_X_y=True)
QUIET = {"progress": False}
CASES = {
    "`cross_validate` of `digits/qcnn`, 20 folds": partial(
        qkzoo.cross_validate, "digits/qcnn", config={"data.repeats": 4}, **QUIET
    ),
    "`cross_validate` of `digits/cnn`, 6 folds": partial(
        qkzoo.cross_validate, "digits/cnn", config={"data.folds": 6}, **QUIET
    ),
    "`cross_validate` of `digits/kan` on 569 rows, 5 folds": partial(
        qkzoo.cross_validate, "digits/kan", X, Y, **QUIET
    ),
    "`compare` of two models with controls on 569 rows, 5 folds": partial(
        qkzoo.compare,
        ["digits/kan", "digits/qcnn"],
        X,
        Y,
        controls=True,
        config={"data.repeats": 1},
        **QUIET,
    ),
}


def main() -> None:
    header("Two workers against one")
    for case, call in CASES.items():
        losses: dict[int, pd.Series] = {}

        def run(workers: int, call=call, losses=losses) -> None:
            losses[workers] = call(workers=workers).table["loss"]

        one, two = side_by_side(partial(run, 1), partial(run, 2))
        pd.testing.assert_series_equal(losses[1], losses[2], check_exact=True)
        row(case, "one worker", one, two, TARGET)


if __name__ == "__main__":
    main()
