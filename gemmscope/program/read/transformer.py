"""The linear layers of a transformer, from its family and its sizes."""

from collections.abc import Collection

from gemmscope.core.base import Refusal
from gemmscope.program.read.families import Family, Further, Sizes
from gemmscope.program.read.layers import Layer


def blocks(family: Family, sizes: Sizes, further: Further, switched_on: Collection[str] = ()) -> list[Layer]:
    """Q, K and V are one product, as are an MLP's gate and up. `switched_on` are the keys that ask for a bias."""
    bias = {layer: rule == "yes" or rule in switched_on for layer, rule in family.biases.items()}
    every = range(sizes.layers)
    full = [block for block in every if _has_full_attention(further, block)]
    sparse = [block for block in every if _has_experts(further, block)]
    dense_mlp = mlp("mlp", sizes.hidden, further.intermediate_size_mlp or sizes.mlp, family.gated, bias["mlp"])
    parts = [
        ((_latent_attention if further.kv_lora_rank else _attention)(sizes, further, bias), full),
        (_linear_attention(sizes, further), sorted({*every} - {*full})),
        (dense_mlp, sorted({*every} - {*sparse})),
        (mixture(family, sizes, further, bias) if sparse else [], sparse),
    ]
    return [
        layer._replace(blocks=holders, transposed=layer.transposed or family.kind == "conv1d")
        for layers, holders in parts
        for layer in layers
        if holders
    ]


def lm_head(family: Family, sizes: Sizes, switched_on: Collection[str] = ()) -> list[Layer]:
    transform = [Layer("lm_transform", sizes.hidden, sizes.hidden, bias=True)] if family.kind == "encoder" else []
    return [
        *transform,
        Layer("lm_head", sizes.hidden, sizes.vocabulary, family.biases["head"] in ("yes", *switched_on)),
    ]


def _has_full_attention(further: Further, block: int) -> bool:
    if further.layer_types is None:
        return (block + 1) % further.full_attention_interval == 0
    if block >= len(further.layer_types):
        raise Refusal("its layer_types are fewer than its num_hidden_layers")
    return further.layer_types[block] == "full_attention"


def _has_experts(further: Further, block: int) -> bool:
    if not further.experts or block < further.first_k_dense_replace or block in (further.mlp_only_layers or ()):
        return False
    if further.moe_layers is not None:
        return block in further.moe_layers
    step = further.decoder_sparse_step * further.interleave_moe_layer_step
    return step > 0 and (block + 1) % step == 0


def _attention(sizes: Sizes, further: Further, bias: dict[str, bool]) -> list[Layer]:
    # Beside linear attention, the product that gives Q also gives a gate for each head's output.
    queries = 2 * sizes.heads if further.linear_num_value_heads else sizes.heads
    return [
        Layer("qkv", sizes.hidden, (queries + 2 * sizes.kv_heads) * sizes.head_size, bias["qkv"]),
        Layer("attention_out", sizes.heads * sizes.head_size, sizes.hidden, bias["out"]),
    ]


def _latent_attention(sizes: Sizes, further: Further, bias: dict[str, bool]) -> list[Layer]:
    queries = sizes.heads * (further.qk_nope_head_dim + further.qk_rope_head_dim)
    if rank := further.q_lora_rank:
        to_queries = [Layer("q_a", sizes.hidden, rank, bias["qkv"]), Layer("q_b", rank, queries)]
    else:
        to_queries = [Layer("q", sizes.hidden, queries)]
    return [
        *to_queries,
        Layer("kv_a", sizes.hidden, further.kv_lora_rank + further.qk_rope_head_dim, bias["qkv"]),
        Layer("kv_b", further.kv_lora_rank, sizes.heads * (further.qk_nope_head_dim + further.v_head_dim)),
        Layer("attention_out", sizes.heads * further.v_head_dim, sizes.hidden, bias["out"]),
    ]


def _linear_attention(sizes: Sizes, further: Further) -> list[Layer]:
    """The projections around a Gated DeltaNet."""
    keys = further.linear_num_key_heads * further.linear_key_head_dim
    values = further.linear_num_value_heads * further.linear_value_head_dim
    return [
        Layer("linear_qkvz", sizes.hidden, 2 * (keys + values)),
        Layer("linear_ba", sizes.hidden, 2 * further.linear_num_value_heads),
        Layer("linear_out", values, sizes.hidden),
    ]


def mlp(name: str, hidden: int, width: int, gated: bool, bias: bool) -> list[Layer]:
    up = Layer(f"{name}_gate_up", hidden, 2 * width, bias) if gated else Layer(f"{name}_up", hidden, width, bias)
    return [up, Layer(f"{name}_down", width, hidden, bias)]


def mixture(family: Family, sizes: Sizes, further: Further, bias: dict[str, bool]) -> list[Layer]:
    if not further.num_experts_per_tok:
        raise Refusal("it has experts, but is without num_experts_per_tok")
    if further.num_experts_per_tok > further.experts:
        raise Refusal(f"its num_experts_per_tok is {further.num_experts_per_tok}, but it has {further.experts} experts")
    width = further.moe_intermediate_size or sizes.mlp
    layers = [Layer("router", sizes.hidden, further.experts, bias["router"], f32=family.f32_router)]
    # An expert's bias is added after the grouped GEMM, and not in it.
    layers += [
        layer._replace(
            experts=further.experts, per_token=further.num_experts_per_tok, transposed=family.expert_layout == "NN"
        )
        for layer in mlp("experts", sizes.hidden, width, family.gated, bias=False)
    ]
    if shared := further.shared_expert_intermediate_size or width * (further.n_shared_experts or 0):
        layers += mlp("shared", sizes.hidden, shared, family.gated, bias["mlp"])
    if further.shared_expert_intermediate_size:
        layers.append(Layer("shared_router", sizes.hidden, 1))
    return layers
