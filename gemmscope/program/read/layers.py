"""A model's linear layers as GEMMs, forward and backward."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gemmscope.core.groups import USUAL_SKEW
from gemmscope.core.integers import rounded_up
from gemmscope.core.registry import Dtype
from gemmscope.core.scales import BLOCK_SCALED_ROWS, Scaling
from gemmscope.core.wording import counted
from gemmscope.program.read.tally import Tally, Understood, gemm_of


class Layer(NamedTuple):
    name: str
    inputs: int
    outputs: int
    bias: bool = False
    blocks: Sequence[int] = (0,)
    """Those that hold it."""
    transposed: bool = False
    """Its weights are stored as [inputs, outputs]."""
    experts: int = 0
    per_token: int = 1
    """How many of the experts a token goes to."""
    fp8: Scaling = "none"
    """Its scaling, if it is quantized."""
    f32: bool = False
    """It runs in FP32 whatever the model's precision."""


def understood(
    layers: Sequence[Layer], tokens: int, dtype: Dtype, kind: str, notes: Iterable[str] = (), *, backward: bool
) -> Understood:
    tally = Tally()
    for layer in layers:
        products = {layer.name: _forward(layer, tokens, dtype)}
        if backward:
            products |= _gradients(layer, tokens, transposed=products[layer.name]["layout"] == "NN")
        for label, fields in products.items():
            gemm = gemm_of({"dtype": "f32" if layer.f32 else dtype} | fields, column_major=False)
            tally.add(gemm, len(layer.blocks), label)
    return tally.understood(kind, *notes, *_assumed(layers, tokens, backward))._replace(bias_is_optional=True)


def _rows(layer: Layer, tokens: int) -> dict[str, Any]:
    if not layer.experts:
        return {"m": rounded_up(tokens, BLOCK_SCALED_ROWS) if layer.fp8 == "block" else tokens}
    return {"m": tokens * layer.per_token, "groups": layer.experts}


def _forward(layer: Layer, tokens: int, dtype: Dtype) -> dict[str, Any]:
    fields = _rows(layer, tokens) | {"n": layer.outputs, "k": layer.inputs}
    # Quantizing stores a weight anew, in the one layout that the 8-bit kernels take.
    fields["layout"] = "NN" if layer.transposed and layer.fp8 == "none" and dtype not in ("fp8", "i8") else "NT"
    if layer.fp8 != "none":
        fields |= {"dtype": "fp8", "scaling": layer.fp8, "out": "f16" if dtype == "f16" else None}
    if layer.bias and dtype not in ("i8", "c64", "c128"):
        fields["epilogue"] = "bias"
    return fields


def _gradients(layer: Layer, tokens: int, *, transposed: bool) -> dict[str, dict[str, Any]]:
    of_inputs = _rows(layer, tokens) | {"n": layer.inputs, "k": layer.outputs, "layout": "NT" if transposed else "NN"}
    rows, columns = (layer.inputs, layer.outputs) if transposed else (layer.outputs, layer.inputs)
    # Here the experts' groups lie along K, which only a batch can give.
    routed = tokens * layer.per_token
    batch = min(layer.experts or 1, routed)
    of_weights = {"m": rows, "n": columns, "k": round(routed / batch), "batch": batch, "layout": "TN"}
    return {f"{layer.name} dX": of_inputs, f"{layer.name} dW": of_weights}


def _assumed(layers: Sequence[Layer], tokens: int, backward: bool) -> Iterator[str]:
    if routed := next((layer for layer in layers if layer.experts), None):
        yield (
            f"Each token goes to {routed.per_token} of {counted(routed.experts, 'expert')}, all on this GPU, "
            f"by a made-up routing: the groups' sizes are log-normal with skew={USUAL_SKEW}"
        )
        if backward:
            yield "The experts' dW is measured as a batch, with equally many rows for each expert"
    if any(layer.name == "kv_b" for layer in layers):
        yield "kv_b is measured on these tokens alone, as in training and prefill"
    if tokens % BLOCK_SCALED_ROWS and any(layer.fp8 == "block" for layer in layers):
        yield f"M is padded to a multiple of {BLOCK_SCALED_ROWS} in dense FP8 layers, as cuBLAS's block scaling needs"
