"""From PyTorch to the ONNX files that calls run."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from voicelight.evidence.adapter import FORMAT
from voicelight.evidence.encoder import FRAME
from voicelight.training.turns.distil import power_of
from voicelight.training.turns.network import Network
from voicelight.training.turns.student import Student

BLOCK = 128


def export_encoder(student: Student, path: Path) -> None:
    power = power_of(np.zeros((2, 2 * FRAME), np.float32))
    model = _traced(student, {"power": power}, student.start(2), "features")
    _quantise(model)
    onnx.save(model, path)


def export_adapter(network: Network, encoder_identity: str, path: Path) -> None:
    inputs = {"features": torch.zeros(2, 3, *network.mean.shape), "speaking": torch.zeros(2, 3)}
    model = _traced(network, inputs, network.start(2), "heads")
    helper.set_model_props(model, {"format": FORMAT, "encoder": encoder_identity})
    onnx.save(model, path)


def _traced(module: nn.Module, inputs: dict[str, Tensor], state: list[Tensor], out: str) -> onnx.ModelProto:
    before, after = ([f"{name}{i}" for i in range(len(state))] for name in ("state", "next"))
    axes = {name: {0: "streams", 1: f"{name}_length"} for name in [*inputs, out]}
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About tracing shapes; the tests run other shapes.
        torch.onnx.export(
            module.eval(),
            (*inputs.values(), *state),
            file,  # type: ignore[arg-type]
            input_names=[*inputs, *before],
            output_names=[out, *after],
            dynamic_axes=axes | {name: {0: "streams"} for name in before + after},
            opset_version=20,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _quantise(model: onnx.ModelProto) -> None:
    """Make the large products int8.

    ONNX Runtime's usual dynamic quantisation finds one scale for a whole input, so a frame would depend
    on later frames and on other callers. MatMulNBits scales each row by itself.
    """
    weights = {each.name: each for each in model.graph.initializer}
    for node in model.graph.node:
        weight = weights.get(node.input[1]) if node.op_type == "MatMul" else None
        if weight is None or weight.dims[0] % BLOCK:
            continue
        rows, columns = weight.dims
        blocks = numpy_helper.to_array(weight).T.reshape(columns, -1, BLOCK)
        scales = np.abs(blocks).max(axis=2) / 127 + 1e-12
        codes = (np.rint(blocks / scales[:, :, None]) + 128).astype(np.uint8)
        weight.CopyFrom(numpy_helper.from_array(codes, weight.name))
        model.graph.initializer.append(numpy_helper.from_array(scales, f"{weight.name}_scales"))
        options = {"K": rows, "N": columns, "bits": 8, "block_size": BLOCK, "accuracy_level": 4}
        node.op_type, node.domain = "MatMulNBits", "com.microsoft"
        node.input.append(f"{weight.name}_scales")
        node.attribute.extend(helper.make_attribute(name, value) for name, value in options.items())
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
