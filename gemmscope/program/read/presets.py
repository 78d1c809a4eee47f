"""The linear layers of public transformers, worked out from the sizes in data/transformers.csv."""

import csv
import functools
from typing import NamedTuple

from gemmscope.core.base import Refusal
from gemmscope.core.paths import DATA_DIR
from gemmscope.core.registry import Dtype
from gemmscope.program.read.tally import Tally, Understood, gemm_of
from gemmscope.program.shapes.spec import PresetSource


class Transformer(NamedTuple):
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    mlp: int
    gated: bool
    vocabulary: int


@functools.cache
def models() -> dict[str, dict[str, str]]:
    rows = csv.DictReader((DATA_DIR / "transformers.csv").read_text(encoding="utf-8").splitlines())
    return {row["preset"]: row for row in rows}


def read(source: PresetSource) -> Understood:
    if source.preset not in models():
        raise Refusal(f"there is no preset {source.preset}; the presets are {', '.join(models())}")
    row = models()[source.preset]
    sizes = {key: int(row[key]) for key in ("layers", "hidden", "heads", "kv_heads", "mlp", "vocabulary")}
    model = Transformer(**sizes, head_size=sizes["hidden"] // sizes["heads"], gated=row["gated"] == "yes")
    return linear_layers(model, source.tokens, source.dtype, backward=source.backward).understood("a preset")


def linear_layers(model: Transformer, tokens: int, dtype: Dtype, *, backward: bool) -> Tally:
    tally = Tally()
    for name, inputs, outputs, count in _layers(model):
        products = {name: (tokens, outputs, inputs, "NT")}
        if backward:
            products[f"{name} dX"] = (tokens, inputs, outputs, "NN")
            products[f"{name} dW"] = (outputs, inputs, tokens, "TN")
        for label, (m, n, k, layout) in products.items():
            fields = {"dtype": dtype, "m": m, "n": n, "k": k, "layout": layout}
            tally.add(gemm_of(fields, column_major=False), count, label)
    return tally


def _layers(model: Transformer) -> list[tuple[str, int, int, int]]:
    """Each layer's name, inputs, outputs and count. Q, K and V are one product, as are an MLP's gate and up."""
    up, width = ("mlp_gate_up", 2 * model.mlp) if model.gated else ("mlp_up", model.mlp)
    return [
        ("qkv", model.hidden, (model.heads + 2 * model.kv_heads) * model.head_size, model.layers),
        ("attention_out", model.heads * model.head_size, model.hidden, model.layers),
        (up, model.hidden, width, model.layers),
        ("mlp_down", model.mlp, model.hidden, model.layers),
        ("lm_head", model.hidden, model.vocabulary, 1),
    ]
