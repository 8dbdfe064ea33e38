"""LiteRT (TensorFlow Lite): one sample at a time, as accelerators at the edge take them."""

from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from qkzoo.errors import InputError
from qkzoo.export.capture import (
    COMPUTED_IN_FLOAT,
    NOTHING_TO_QUANTISE,
    STORED_IN_INT8,
    Probabilities,
)

try:
    import litert_torch
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.interpreter import Interpreter
    from ai_edge_litert.tools import flatbuffer_utils
    from ai_edge_quantizer import Quantizer
    from ai_edge_quantizer.qtyping import TFLOperationName
except ImportError as error:
    raise OSError(
        f"--format tflite needs {error.name}; run `pip install '.[tflite]'` in qkzoo's clone"
    ) from error

_SIGNATURE = "serving_default"
_PRODUCTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_BETWEEN = ("MAX_POOL_2D", "AVERAGE_POOL_2D", "HARD_SWISH")  # so that the maps stay in int8


def convert(model: Probabilities, facts: dict[str, str], calibration: Tensor | None) -> bytes:
    """Return the file's content. With ``calibration`` it is int8."""
    if model.input_type != torch.float32:
        raise InputError(
            "a column of this table needs float64, which LiteRT lacks; use --format onnx"
        )
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):  # progress bars
        content = litert_torch.convert(model, (model.example(1),)).model_content()
        if calibration is not None:
            content = _quantized(content, calibration)
    network = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    if calibration is not None and not any(
        tensor.type == schema.TensorType.INT8 for tensor in network.subgraphs[0].tensors
    ):
        raise InputError(NOTHING_TO_QUANTISE)
    for graph in network.subgraphs:
        for number, tensor in enumerate(graph.tensors):
            tensor.name = str(number)  # Each spells out the modules that it lies within.
    for name, value in facts.items():
        buffer, entry = schema.BufferT(), schema.MetadataT()
        buffer.data = np.frombuffer(value.encode(), np.uint8)
        entry.name, entry.buffer = name, len(network.buffers)
        network.buffers.append(buffer)
        network.metadata = [*(network.metadata or []), entry]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(network))


def load(path: Path, output: int = 0) -> Callable[[Tensor], Tensor]:
    """Return the file as a function from inputs to one of its outputs, run by LiteRT."""
    interpreter = Interpreter(model_content=path.read_bytes(), num_threads=torch.get_num_threads())
    runner = interpreter.get_signature_runner(_SIGNATURE)

    def run(inputs: Tensor) -> Tensor:
        outputs = [runner(args_0=sample[None])[f"output_{output}"] for sample in inputs.numpy()]
        return torch.from_numpy(np.concatenate(outputs))

    return run


def _quantized(content: bytes, calibration: Tensor) -> bytes:
    quantizer = Quantizer(bytearray(content))
    for name in (*_PRODUCTS, *_BETWEEN):
        quantizer.add_static_config(f"^(?!.*{COMPUTED_IN_FLOAT})", TFLOperationName(name), 8, 8)
    quantizer.add_weight_only_config(STORED_IN_INT8, TFLOperationName.FULLY_CONNECTED, 8)
    samples = [{"args_0": sample[None]} for sample in calibration.numpy()]
    ranges = quantizer.calibrate({_SIGNATURE: samples}, num_threads=torch.get_num_threads())
    return bytes(quantizer.quantize(ranges).quantized_model)
