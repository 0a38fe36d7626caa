"""One ONNX operator as an ONNX Runtime session."""

from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

import blockops as bo

from .timing import Contenders

# Its full optimisation reorders pooling's input into blocks, which helps some cases and hurts others.
LEVELS = {
    "ONNX Runtime": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
    "ONNX Runtime, no reordering": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
}


def _sessions(nodes: list[onnx.NodeProto], x: np.ndarray, constants: dict[str, Any]) -> Contenders:
    graph = onnx.helper.make_graph(
        nodes,
        "peer",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=9)
    contenders: Contenders = {}
    for name, level in LEVELS.items():
        options = ort.SessionOptions()
        options.graph_optimization_level, options.intra_op_num_threads = level, bo.get_num_threads()
        session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        contenders[name] = lambda session=session: session.run(None, {"x": x})[0]
    return contenders


def sessions(operator: str, x: np.ndarray, constants: dict[str, Any], **attributes: Any) -> Contenders:
    return _sessions([onnx.helper.make_node(operator, ["x", *constants], ["y"], **attributes)], x, constants)


def channels_last_sessions(
    operator: str, x: np.ndarray, constants: dict[str, Any], **attributes: Any
) -> Contenders:
    """ONNX pools channels-first, so converters put a transposition on each side. The full optimisation
    merges those into its reordering. A global average needs none."""
    to_last, to_first = [0, *range(2, x.ndim), 1], [0, x.ndim - 1, *range(1, x.ndim - 1)]
    node = onnx.helper.make_node
    if operator == "GlobalAveragePool":
        nodes = [node("ReduceMean", ["x"], ["y"], axes=to_first[2:])]
    else:
        nodes = [
            node("Transpose", ["x"], ["first"], perm=to_first),
            node(operator, ["first", *constants], ["pooled"], **attributes),
            node("Transpose", ["pooled"], ["y"], perm=to_last),
        ]
    calls = _sessions(nodes, x.transpose(to_last), constants)
    return {name: lambda call=call: call().transpose(to_first) for name, call in calls.items()}
