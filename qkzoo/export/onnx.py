"""ONNX: one file of standard operators, for any batch size."""

import re
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import torch
from onnx_ir.passes import common as passes
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.export.capture import (
    COMPUTED_IN_FLOAT,
    NOTHING_TO_QUANTISE,
    STORED_IN_INT8,
    Probabilities,
)
from qkzoo.export.onnx_columns import column_feeds, with_column_inputs

OPSET = 18
INPUT, OUTPUTS = "input", ("probabilities", "prediction")  # the second at an operating point
_PRODUCTS = ("Conv", "Gemm", "MatMul")
_BETWEEN = ("Relu", "MaxPool", "AveragePool")  # so that the maps stay in int8 throughout


def convert(model: Probabilities, facts: dict[str, str], calibration: Tensor | None) -> bytes:
    """Return the file's content. With ``calibration`` it is int8."""
    program = torch.onnx.export(
        model.capture(),
        input_names=[INPUT],
        output_names=OUTPUTS[: 1 if model.decision.threshold is None else 2],
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    network = program.model
    if calibration is not None:
        network = _quantized(network, calibration)
    # torch's notes on each node outweigh small models, and hold the paths of this machine.
    passes.ClearMetadataAndDocStringPass()(network)
    passes.DeduplicateHashedInitializersPass()(network)
    graph = network.graph
    for value in (*graph.inputs, *graph.outputs, *graph.initializers.values()):
        value.metadata_props.clear()
    network.producer_name, network.producer_version = "qkzoo", None
    network.metadata_props.update(facts)
    proto = ir.to_proto(network)
    del proto.graph.value_info[:]  # A runtime infers the shapes between the nodes.
    for end in (*proto.graph.input, *proto.graph.output):
        end.type.tensor_type.shape.dim[0].dim_param = "batch"
    if "categories" in facts:
        proto = with_column_inputs(proto, facts)
    onnx.checker.check_model(proto)
    content: bytes = proto.SerializeToString()
    return content


def load(path: Path, output: int = 0) -> Callable[[Tensor], Tensor]:
    """Return the file as a function from inputs to one of its outputs, run by onnxruntime."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3  # errors only
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    facts = session.get_modelmeta().custom_metadata_map

    def run(inputs: Tensor) -> Tensor:
        raw = inputs.numpy()
        feeds = column_feeds(raw, facts) if "categories" in facts else {INPUT: raw}
        return torch.from_numpy(session.run(None, feeds)[output])

    return run


def _quantized(network: ir.Model, calibration: Tensor) -> ir.Model:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        feeds = ({INPUT: batch.numpy()} for batch in calibration.split(16))

        def get_next(self) -> object:
            return next(self.feeds, None)

    def within(node: ir.Node, pattern: str) -> bool:
        return bool(
            re.search(pattern, node.metadata_props.get("pkg.torch.onnx.class_hierarchy", ""))
        )

    products = [
        node
        for node in network.graph
        if node.op_type in _PRODUCTS and (weight := node.inputs[1]) and weight.is_initializer()
    ]
    computed = [node for node in products if not within(node, COMPUTED_IN_FLOAT)]
    stored = [node for node in products if within(node, STORED_IN_INT8)]
    if not computed and not stored:
        raise InputError(NOTHING_TO_QUANTISE)
    for node in stored:
        _store_in_int8(network.graph, node)
    if not computed:
        return network
    computed += [node for node in network.graph if node.op_type in _BETWEEN]
    with TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantization.quantize_static(
            ir.to_proto(network),
            path,
            Reader(),
            op_types_to_quantize=[*_PRODUCTS, *_BETWEEN],
            nodes_to_quantize=[node.name for node in computed],
            per_channel=True,
            reduce_range=True,  # Full 8-bit weights overflow the 16-bit sums of AVX2.
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm", "MatMul"]},
        )
        return ir.from_proto(onnx.load(path))


def _store_in_int8(graph: ir.Graph, node: ir.Node) -> None:
    """Round a product's matrix, with a scale for each output. A runtime restores it on loading."""
    weight = node.inputs[1]
    assert weight is not None
    assert weight.const_value is not None
    matrix = weight.const_value.numpy()
    scale = np.abs(matrix).max(node.attributes.get_int("transB", 0), keepdims=True) / 127
    levels = np.rint(matrix / np.where(scale > 0, scale, 1)).astype(np.int8)
    tape = ir.tape.Tape()
    stored = [
        tape.initializer(ir.tensor(array), f"{node.name}.{name}")
        for name, array in (("levels", levels), ("scale", scale))
    ]
    restored = tape.op("Cast", stored[:1], {"to": int(ir.DataType.FLOAT)})
    node.replace_input_with(1, tape.op("Mul", [restored, stored[1]]))
    for value in stored:
        graph.register_initializer(value)
    graph.insert_before(node, tape.nodes)
    if not weight.uses():
        del graph.initializers[str(weight.name)]
