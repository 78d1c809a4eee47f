"""An operator's inputs in a few words, and the arithmetic that their shapes imply."""

import itertools
import math
import re
from collections.abc import Sequence

from gemmscope.core.base import Refusal
from gemmscope.program.read import aten
from gemmscope.program.read.aten import Input

_TYPES = {"float": "f32", "double": "f64", "c10::Half": "f16", "c10::BFloat16": "bf16", "signed char": "i8"}
_TYPES |= {"int": "i32", "long int": "i64", "unsigned char": "u8", "short int": "i16"}
_TYPES |= {"c10::complex<float>": "c64", "c10::complex<double>": "c128"}
_MOST_TENSORS = 4
# Where `is_causal` stands among the inputs.
_CAUSAL = {"flash_attention": 4, "efficient_attention": 6, "cudnn_attention": 6}
_CAUSAL |= {"flash_attention_backward": 11, "efficient_attention_backward": 11, "cudnn_attention_backward": 14}
# Four products for the gradients and one to recompute the scores, against two in the forward pass.
_ATTENTION_BACKWARD = 2.5


def described(operator: str, recorded: Sequence[object]) -> tuple[str, float]:
    """`recorded` is from `aten.inputs_of`. The FLOPs are 0 where the shapes do not tell them."""
    try:
        inputs = aten.parsed(*recorded)
    except Refusal:
        return "", 0
    tensors = [f"{_type(given)} {'×'.join(map(str, given.sizes))}" for given in inputs if given.sizes]
    try:
        flop = float(_flop(operator.removeprefix("aten::"), inputs))
    except (ArithmeticError, IndexError, ValueError):
        # Another release's arguments.
        flop = 0
    return ", ".join(tensors[:_MOST_TENSORS]), flop if 0 < flop < 1e24 else 0


def _type(tensor: Input) -> str:
    return "fp8" if "Float8" in tensor.type else _TYPES.get(tensor.type, tensor.type.removeprefix("c10::"))


def _flop(name: str, inputs: list[Input]) -> float:
    if any(given.is_sparse for given in inputs):
        return 0
    if (attention := name.removeprefix("_scaled_dot_product_")) in _CAUSAL:
        return _attention(attention, inputs)
    if name == "convolution":
        return _convolution(inputs)
    if name == "convolution_backward":
        gradient, source, weight = (given.sizes for given in inputs[:3])
        products = re.findall("True|False", inputs[10].value)[:2].count("True")
        return products * 2 * math.prod(source if inputs[7].value == "True" else gradient) * math.prod(weight[1:])
    if "grouped_mm" in name:
        # The offsets cut one dimension into groups, so the work is that of one product.
        a, b = inputs[0].sizes, inputs[1].sizes
        return 2 * math.prod(a if len(b) == 3 else a[-2:]) * b[-1]
    if name.startswith("triton_tem_") and re.search(r"mm(_|$)", name):
        return _template([given.sizes for given in inputs if given.sizes], "bmm" in name)
    return 0


def _attention(name: str, inputs: list[Input]) -> float:
    is_backward, causal = name.endswith("backward"), inputs[_CAUSAL[name]].value
    query, key, value = (given.sizes for given in inputs[is_backward:][:3])
    if causal not in ("True", "False"):
        return 0
    pairs: float = query[-2] * key[-2]
    if causal == "True" and query[-2] == key[-2]:
        pairs /= 2
    flop = 2 * math.prod(query[:-2]) * pairs * (query[-1] + value[-1])
    return flop * _ATTENTION_BACKWARD if is_backward else flop


def _convolution(inputs: list[Input]) -> float:
    source, weight = inputs[0].sizes, inputs[1].sizes
    if inputs[6].value == "True":
        return 2 * math.prod(source) * math.prod(weight[1:])
    lists = ([int(number) for number in re.findall(r"\d+", given.value)] for given in inputs[3:6])
    strides, paddings, dilations = (values * len(weight[2:]) if len(values) == 1 else values for values in lists)
    outputs = [
        (size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
        for size, kernel, stride, padding, dilation in zip(
            source[2:], weight[2:], strides, paddings, dilations, strict=True
        )
    ]
    return 2 * source[0] * math.prod(outputs) * math.prod(weight)


def _template(tensors: list[tuple[int, ...]], is_batched: bool) -> float:
    """Inductor passes whole buffers in any layout: A and B side by side, and the output last."""
    outputs = math.prod(tensors[-1])
    for a, b in itertools.pairwise(tensors[:-1]):
        for k in sorted(set(a) & set(b)) if min(len(a), len(b)) > 1 else ():
            batches = {math.prod(a[:count]) for count in (1, 2)} if is_batched else {1}
            if any(math.prod(a) * math.prod(b) == outputs * k * k * batch for batch in batches):
                return 2 * outputs * k
    return 0
