import json

import numpy as np
import pytest
import torch

from qkzoo import zoo
from qkzoo.export import export_network

pytest.importorskip("litert_torch")
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils


def run(inputs):
    runner = Interpreter("model.tflite").get_signature_runner()
    return torch.cat([torch.tensor(runner(args_0=x[None])["output_0"]) for x in inputs.numpy()])


def test_a_float_file_holds_a_kan_a_circuit_and_the_class_names(build):
    model, inputs = build(zoo.HQKAN, (4,), hidden=[], wires=2, layers=2)
    export_network(model, "model.tflite", "tflite")

    torch.testing.assert_close(run(inputs), model(inputs).softmax(1), atol=1e-4, rtol=0)
    network = flatbuffer_utils.read_model("model.tflite")
    facts = {entry.name: bytes(network.buffers[entry.buffer].data) for entry in network.metadata}
    assert json.loads(facts[b"class_names"]) == model.class_names


def test_a_pruned_kan_exports_with_every_symbolic_function(symbolic_kan):
    model, inputs = symbolic_kan
    export_network(model, "model.tflite", "tflite", inputs)
    torch.testing.assert_close(run(inputs), model(inputs).softmax(1), atol=1e-4, rtol=0)


def test_int8_keeps_the_splines_arithmetic_in_float(cnn_kan):
    model, inputs, _ = cnn_kan
    export_network(model, "model.tflite", "tflite", inputs[20:], calibration=inputs[:20])

    assert (run(inputs) - model(inputs).softmax(1)).abs().mean() < 0.02
    network = flatbuffer_utils.read_model("model.tflite")
    graph = network.subgraphs[0]
    fed = [
        flatbuffer_utils.type_to_name(graph.tensors[op.inputs[0]].type)
        for op in graph.operators
        if flatbuffer_utils.opcode_to_name(network, op.opcodeIndex)
        in ("CONV_2D", "FULLY_CONNECTED")
    ]
    assert fed == ["INT8", "INT8", "FLOAT32"]
    rounded = [t for t in graph.tensors if flatbuffer_utils.type_to_name(t.type) == "INT8"]
    sizes = {np.size(network.buffers[tensor.buffer].data) for tensor in rounded}
    assert sizes >= {16 * 3 * 9, 32 * 256, 2 * 32 * 9}  # convolution, linear layer and KAN
