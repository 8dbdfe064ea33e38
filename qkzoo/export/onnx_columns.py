"""Gives the ONNX file of a table with categories an input for each column, text included."""

import json
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, compose, helper

from qkzoo.datamodules.samples import Array
from qkzoo.errors import InputError

_INNER = "qkzoo/"  # keeps the graph's own names apart from the columns'


def with_column_inputs(network: onnx.ModelProto, facts: Mapping[str, str]) -> onnx.ModelProto:
    """Replace the input of raw rows by (batch,) inputs. A gap is NaN, or empty text."""
    names, categories = _columns(facts)
    if (output := network.graph.output[0].name) in names:
        raise InputError(f"the file's output is {output!r}; rename that column, and train again")
    network = compose.add_prefix(network, _INNER, rename_outputs=False)
    graph, rows = network.graph, network.graph.input.pop()
    number, axis = rows.type.tensor_type.elem_type, f"{_INNER}column axis"
    nodes, parts = [helper.make_node("Constant", [], [axis], value_ints=[1])], []
    for k, name in enumerate(names):
        kind, values = TensorProto.STRING if name in categories else number, name
        graph.input.append(helper.make_tensor_value_info(name, kind, ["batch"]))
        if name in categories:
            codes, values = f"{_INNER}codes {k}", f"{_INNER}numbers {k}"
            meanings = {"": np.nan} | {text: float(n) for n, text in enumerate(categories[name])}
            lookup = helper.make_node(
                "LabelEncoder",
                [name],
                [codes],
                domain="ai.onnx.ml",
                keys_strings=list(meanings),
                values_floats=list(meanings.values()),
                default_float=-1.0,
            )
            nodes += [lookup, helper.make_node("Cast", [codes], [values], to=number)]
        parts.append(f"{_INNER}column {k}")
        nodes.append(helper.make_node("Unsqueeze", [values, axis], parts[-1:]))
    nodes += [helper.make_node("Concat", parts, [rows.name], axis=1), *graph.node]
    graph.ClearField("node")
    graph.node.extend(nodes)
    network.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    return network


def column_feeds(raw: Array, facts: Mapping[str, str]) -> dict[str, Array]:
    """Return raw rows as such a file's inputs."""
    names, categories = _columns(facts)
    feeds = dict(zip(names, np.ascontiguousarray(raw.T), strict=True))
    for name, known in categories.items():
        unknown = max(known, key=len, default="") + "?"
        texts = np.array([*known, "", unknown], object)
        feeds[name] = texts[np.nan_to_num(feeds[name], nan=-2).astype(int)]
    return feeds


def _columns(facts: Mapping[str, str]) -> tuple[list[str], dict[str, list[str]]]:
    return json.loads(facts["feature_names"]), json.loads(facts["categories"])
