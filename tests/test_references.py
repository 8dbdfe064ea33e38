import json
import pickle
import threading
from copy import deepcopy
from functools import partial

import pytest
import torch

from qkzoo.errors import InputError
from qkzoo.references import Reference, resolve, with_references, without_references


def scaled(x, factor=1):
    return factor * x


def scaler(factor):
    return lambda x: factor * x


def in_a_notebook(code, **values):
    namespace = {"__name__": "__main__", **values}
    exec(code, namespace)
    return namespace["f"]


def test_a_function_that_can_be_imported_is_named_by_its_path_alone():
    assert Reference.to(scaled) == f"{__name__}.scaled"
    assert resolve(str(Reference.to(scaled))) is scaled


def test_functions_that_share_a_path_get_names_of_their_own():
    helper = "def g(x): return x + {}\ndef f(x): return [g(x) for _ in x]"
    functions = [
        *(lambda x: x + 1, lambda x: x + 2, lambda x: x.sin(), lambda x: x.cos()),
        *(lambda x, n=n: x + n for n in (1, 2)),
        *map(scaler, (1, 2, torch.ones(2), torch.zeros(2))),
        *(partial(scaled, factor=n) for n in (1, 2)),
        *(in_a_notebook("def f(x): return n * x", n=n) for n in (1, 2)),
        *(in_a_notebook(helper.format(n)) for n in (1, 2)),
    ]
    assert len(set(map(Reference.to, functions))) == len(functions)


def test_a_function_keeps_its_name_when_its_cell_is_run_again():
    code = "def f(x): return f(x - n) if x else 0"
    first, second = (in_a_notebook("\n" * k + code, n=torch.ones(1)) for k in (0, 3))
    assert Reference.to(first) == Reference.to(second)


def test_a_lambda_survives_copies_pickles_and_text():
    config = {"circuit": {"class_path": Reference.to(scaler(3))}}
    text = json.loads(json.dumps(without_references(config)))
    for copy in (
        deepcopy(config),
        pickle.loads(pickle.dumps(config)),
        with_references(text, config),
    ):
        assert copy == config
        assert resolve(copy["circuit"]["class_path"])(2) == 6


def test_a_function_that_no_pickle_can_carry_is_refused_with_the_way_out():
    with pytest.raises(InputError, match="--workers 1"):
        pickle.dumps(Reference.to(scaler(threading.Lock())))
