"""One 2-D pooling of float32 in XNNPACK, which takes channels last, and in ncnn, which takes them first."""

import flatbuffers
import ncnn
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import blockops as bo

from .timing import Call


def _filled(table: object, **fields: object) -> object:
    vars(table).update(fields)
    return table


def _litert_model(kind: str, shape: tuple[int, ...], window: tuple[int, ...]) -> bytes:
    """LiteRT has no explicit padding, so any is "same". A global mean has an operator of its own."""
    codes, is_global = schema.BuiltinOperator, len(window) == 1
    kernel, stride = (shape[1:3], shape[1:3]) if is_global else ((window[0],) * 2, (window[1],) * 2)
    is_padded = not is_global and window[2] > 0
    sizes = [
        -(-(size - (k - 1) * (not is_padded)) // s)
        for size, k, s in zip(shape[1:3], kernel, stride, strict=True)
    ]
    tensors = [_filled(schema.TensorT(), shape=list(own)) for own in (shape, (shape[0], *sizes, shape[3]))]
    buffers, operator = [schema.BufferT()], _filled(schema.OperatorT(), inputs=[0], outputs=[1])
    if is_global and kind == "avg":
        code, operator.inputs = codes.MEAN, [0, 2]
        buffers.append(_filled(schema.BufferT(), data=np.int32([1, 2]).view(np.uint8)))
        tensors.append(_filled(schema.TensorT(), shape=[2], type=schema.TensorType.INT32, buffer=1))
        operator.builtinOptionsType = schema.BuiltinOptions.ReducerOptions
        operator.builtinOptions = _filled(schema.ReducerOptionsT(), keepDims=True)
    else:
        code = codes.MAX_POOL_2D if kind == "max" else codes.AVERAGE_POOL_2D
        operator.builtinOptionsType = schema.BuiltinOptions.Pool2DOptions
        operator.builtinOptions = _filled(
            schema.Pool2DOptionsT(),
            padding=schema.Padding.SAME if is_padded else schema.Padding.VALID,
            filterHeight=kernel[0],
            filterWidth=kernel[1],
            strideH=stride[0],
            strideW=stride[1],
        )
    graph = _filled(schema.SubGraphT(), tensors=tensors, inputs=[0], outputs=[1], operators=[operator])
    listed = _filled(schema.OperatorCodeT(), builtinCode=code, deprecatedBuiltinCode=code)
    model = _filled(schema.ModelT(), version=3, operatorCodes=[listed], subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def xnnpack(kind: str, x: np.ndarray, window: tuple[int, ...]) -> Call:
    """LiteRT hands the operator to XNNPACK. The input is copied in beforehand, and the result is a view."""
    stored = np.moveaxis(x, 1, -1)
    interpreter = Interpreter(
        model_content=_litert_model(kind, stored.shape, window), num_threads=bo.get_num_threads()
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, stored)
    result = interpreter.tensor(1)

    def call() -> np.ndarray:
        interpreter.invoke()
        return result().transpose(0, 3, 1, 2)

    return call


def xnnpack_equivalent(kind: str, x: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
    """What it should give: its padding goes after the input first, and does not count."""
    if len(window) == 1:
        return getattr(bo, f"global_{kind}_pool")(x)
    options = {"count_include_pad": False} if kind == "avg" else {}
    return getattr(bo, f"{kind}_pool")(x, *window[:2], "same" if window[2] else 0, **options)


def ncnn_pooling(kind: str, x: np.ndarray, window: tuple[int, ...], packs: bool) -> Call:
    """It has no batch, so the samples are more channels. With `packs` it first interleaves them."""
    # By number: the reduction; global; kernel, stride and padding; no ceil mode; padding counts.
    numbers = {0: int(kind == "avg")} | (
        {4: 1} if len(window) == 1 else dict(enumerate(window, 1)) | {5: 1, 6: 1}
    )
    settings = " ".join(f"{number}={value}" for number, value in numbers.items())
    net = ncnn.Net()
    net.opt.num_threads, net.opt.use_packing_layout, net.opt.use_bf16_storage = (
        bo.get_num_threads(),
        packs,
        False,
    )
    net.load_param_mem(f"7767517\n2 2\nInput in 0 1 x\nPooling pool 1 1 x y {settings}\n")
    net.load_model(ncnn.DataReader())
    planes = ncnn.Mat(x.reshape(-1, *x.shape[2:])).clone()

    def call() -> np.ndarray:
        extractor = net.create_extractor()
        extractor.input("x", planes)
        return np.asarray(extractor.extract("y")[1])

    return call
