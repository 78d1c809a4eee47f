"""A dense transformer's linear layers as GEMMs, for the families that data/model_families.csv describes."""

import csv
import functools
from collections.abc import Collection, Iterable
from typing import Any, Literal, NamedTuple

from gemmscope.core.paths import DATA_DIR
from gemmscope.core.registry import Dtype
from gemmscope.program.read.tally import Tally, Understood, gemm_of

_BIASED = ("qkv", "out", "mlp", "head")


class Sizes(NamedTuple):
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    mlp: int
    vocabulary: int


class Family(NamedTuple):
    class_prefix: str
    """How the names of its classes in `transformers` begin."""
    kind: str
    """encoder, decoder, or conv1d: a decoder that stores its weights as [inputs, outputs], as GPT-2 does."""
    gated: bool
    biases: dict[str, str]
    """By layer: yes, no, or the key of config.json that decides."""
    defaults: dict[str, int]
    """The sizes that `transformers` takes where a file gives none. The others follow from these."""


class Layer(NamedTuple):
    name: str
    inputs: int
    outputs: int
    bias: bool
    times: int = 1
    layout: Literal["NT", "NN"] = "NT"
    fp8: Literal["", "tensor", "row"] = ""
    """Its scaling, if it is quantized."""


@functools.cache
def families() -> dict[str, Family]:
    """By model_type."""
    rows = csv.DictReader((DATA_DIR / "model_families.csv").read_text(encoding="utf-8").splitlines())
    return {
        row["model_type"]: Family(
            row["class"],
            row["kind"],
            row["gated"] == "yes",
            {layer: row[f"{layer}_bias"] for layer in _BIASED},
            {name: int(row[name]) for name in Sizes._fields if row[name]},
        )
        for row in rows
    }


def blocks(family: Family, sizes: Sizes, switched_on: Collection[str] = ()) -> list[Layer]:
    """Q, K and V are one product, as are an MLP's gate and up. `switched_on` are the keys that ask for a bias."""
    bias = {layer: rule == "yes" or rule in switched_on for layer, rule in family.biases.items()}
    up, width = ("mlp_gate_up", 2 * sizes.mlp) if family.gated else ("mlp_up", sizes.mlp)
    layers = [
        Layer("qkv", sizes.hidden, (sizes.heads + 2 * sizes.kv_heads) * sizes.head_size, bias["qkv"]),
        Layer("attention_out", sizes.heads * sizes.head_size, sizes.hidden, bias["out"]),
        Layer(up, sizes.hidden, width, bias["mlp"]),
        Layer("mlp_down", sizes.mlp, sizes.hidden, bias["mlp"]),
    ]
    return [layer._replace(times=sizes.layers, layout="NN" if family.kind == "conv1d" else "NT") for layer in layers]


def lm_head(family: Family, sizes: Sizes) -> list[Layer]:
    transform = [Layer("lm_transform", sizes.hidden, sizes.hidden, bias=True)] if family.kind == "encoder" else []
    return [*transform, Layer("lm_head", sizes.hidden, sizes.vocabulary, family.biases["head"] == "yes")]


def understood(
    layers: Iterable[Layer], tokens: int, dtype: Dtype, kind: str, notes: Iterable[str] = (), *, backward: bool
) -> Understood:
    tally = Tally()
    for layer in layers:
        products = {layer.name: _forward(layer, tokens, dtype)}
        if backward:
            stored_as_is = products[layer.name]["layout"] == "NN"
            rows, columns = (layer.inputs, layer.outputs) if stored_as_is else (layer.outputs, layer.inputs)
            transposed = "NT" if stored_as_is else "NN"
            products[f"{layer.name} dX"] = {"m": tokens, "n": layer.inputs, "k": layer.outputs, "layout": transposed}
            products[f"{layer.name} dW"] = {"m": rows, "n": columns, "k": tokens, "layout": "TN"}
        for label, fields in products.items():
            tally.add(gemm_of({"dtype": dtype} | fields, column_major=False), layer.times, label)
    return tally.understood(kind, *notes)._replace(bias_is_optional=True)


def _forward(layer: Layer, tokens: int, dtype: Dtype) -> dict[str, Any]:
    fields: dict[str, Any] = {"m": tokens, "n": layer.outputs, "k": layer.inputs, "layout": layer.layout}
    if layer.fp8:
        fields |= {"dtype": "fp8", "scaling": layer.fp8, "out": "f16" if dtype == "f16" else None}
    if layer.fp8 or dtype in ("fp8", "i8"):
        # Quantizing stores a weight anew, in the one layout that the 8-bit kernels take.
        fields["layout"] = "NT"
    if layer.bias and dtype not in ("i8", "c64", "c128"):
        fields["epilogue"] = "bias"
    return fields
