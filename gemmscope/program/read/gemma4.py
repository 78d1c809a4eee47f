"""Gemma 4, whose blocks differ from each other in their heads, in sharing K and V, and in the MLP's width."""

from collections.abc import Collection, Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Dimension
from gemmscope.program.read import transformer
from gemmscope.program.read.families import Family, Further, Sizes
from gemmscope.program.read.layers import Layer

_FULL_ATTENTION_INTERVAL = 6


class _Heads(BaseModel):
    model_config = ConfigDict(extra="forbid")

    head_dim: Dimension | None = None
    num_key_value_heads: Dimension | None = None


class Keys(BaseModel):
    """With the defaults of `transformers`."""

    layer_types: list[Literal["sliding_attention", "full_attention"]] | None = None
    global_head_dim: Dimension = 512
    num_global_key_value_heads: Dimension | None = None
    per_layer_config: dict[int, _Heads] | None = None
    """What newer releases write in place of the two above."""
    attention_k_eq_v: bool = False
    num_kv_shared_layers: NonNegativeInt = 0
    use_double_wide_mlp: bool = False
    hidden_size_per_layer_input: NonNegativeInt | None = 256
    enable_moe_block: bool = False
    num_experts: int | None = None
    top_k_experts: Dimension | None = None
    moe_intermediate_size: Dimension | None = None


def blocks(family: Family, sizes: Sizes, keys: Keys, switched_on: Collection[str]) -> list[Layer]:
    if keys.layer_types and len(keys.layer_types) != sizes.layers:
        raise Refusal("its layer_types are not as many as its num_hidden_layers")
    if keys.enable_moe_block and not (keys.num_experts and keys.top_k_experts and keys.moe_intermediate_size):
        raise Refusal("its enable_moe_block needs num_experts, top_k_experts and moe_intermediate_size")
    holders: dict[Layer, list[int]] = {}
    for block in range(sizes.layers):
        for layer in _block(family, sizes, keys, block, "attention_bias" in switched_on):
            holders.setdefault(layer, []).append(block)
    layers = [layer._replace(blocks=its_blocks) for layer, its_blocks in holders.items()]
    if width := keys.hidden_size_per_layer_input:
        layers.append(Layer("per_layer_inputs", sizes.hidden, sizes.layers * width))
    return layers


def _block(family: Family, sizes: Sizes, keys: Keys, block: int, bias: bool) -> Iterator[Layer]:
    full = _has_full_attention(keys, block) or block == sizes.layers - 1
    heads = _heads(keys, block, full=full)
    head_size, kv_heads = heads.head_dim or sizes.head_size, heads.num_key_value_heads or sizes.kv_heads
    reuses_kv = block >= sizes.layers - keys.num_kv_shared_layers
    projected = "q" if reuses_kv else "qk" if full and keys.attention_k_eq_v else "qkv"
    yield Layer(projected, sizes.hidden, (sizes.heads + (len(projected) - 1) * kv_heads) * head_size, bias)
    yield Layer("attention_out", sizes.heads * head_size, sizes.hidden, bias)
    width = 2 * sizes.mlp if reuses_kv and keys.use_double_wide_mlp else sizes.mlp
    yield from transformer.mlp("mlp", sizes.hidden, width, gated=True, bias=False)
    if keys.enable_moe_block:
        given = {"num_experts_per_tok": keys.top_k_experts, "moe_intermediate_size": keys.moe_intermediate_size}
        further = Further.model_validate(given | {"num_experts": keys.num_experts})
        yield from transformer.mixture(family, sizes, further, {"router": False})
    if per_layer := keys.hidden_size_per_layer_input:
        yield Layer("per_layer_gate", sizes.hidden, per_layer)
        yield Layer("per_layer_out", per_layer, sizes.hidden)


def _has_full_attention(keys: Keys, block: int) -> bool:
    if keys.layer_types:
        return keys.layer_types[block] == "full_attention"
    return (block + 1) % _FULL_ATTENTION_INTERVAL == 0


def _heads(keys: Keys, block: int, *, full: bool) -> _Heads:
    if keys.per_layer_config is not None:
        return keys.per_layer_config.get(block, _Heads())
    if not full:
        return _Heads()
    kv_heads = keys.num_global_key_value_heads if keys.attention_k_eq_v else None
    return _Heads(head_dim=keys.global_head_dim, num_key_value_heads=kv_heads)
