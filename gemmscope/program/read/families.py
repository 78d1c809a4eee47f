"""The families of transformers in data/model_families.csv, and the sizes that make one of them a model."""

import csv
import functools
from typing import Annotated, Literal, NamedTuple

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt

from gemmscope.core.gemm import Dimension
from gemmscope.core.groups import MOST_GROUPS
from gemmscope.core.paths import DATA_DIR

EXPERT_KEYS = ("num_local_experts", "num_experts", "n_routed_experts")
_BIASED = ("qkv", "out", "mlp", "head", "router")


class Sizes(NamedTuple):
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    mlp: int
    vocabulary: int


class Further(BaseModel):
    """The keys of config.json that only some families read. The defaults here are for those that do not."""

    experts: Annotated[int, Field(ge=0, le=MOST_GROUPS, validation_alias=AliasChoices(*EXPERT_KEYS))] = 0
    num_experts_per_tok: NonNegativeInt | None = 1
    moe_intermediate_size: Dimension | None = None
    intermediate_size_mlp: Dimension | None = None
    """Of the dense blocks, where intermediate_size is that of an expert."""
    n_shared_experts: NonNegativeInt | None = None
    shared_expert_intermediate_size: NonNegativeInt = 0

    first_k_dense_replace: NonNegativeInt = 0
    decoder_sparse_step: Dimension = 1
    mlp_only_layers: frozenset[int] | None = None
    interleave_moe_layer_step: NonNegativeInt = 1
    """0 in a Llama 4 without experts."""
    moe_layers: frozenset[int] | None = None

    q_lora_rank: Dimension | None = None
    kv_lora_rank: NonNegativeInt = 0
    qk_nope_head_dim: NonNegativeInt = 0
    qk_rope_head_dim: NonNegativeInt = 0
    v_head_dim: NonNegativeInt = 0

    linear_num_key_heads: NonNegativeInt = 0
    linear_key_head_dim: NonNegativeInt = 0
    linear_num_value_heads: NonNegativeInt = 0
    linear_value_head_dim: NonNegativeInt = 0
    full_attention_interval: Dimension = 1
    layer_types: list[Literal["full_attention", "linear_attention"]] | None = None


class Family(NamedTuple):
    class_prefix: str
    """How the names of its classes in `transformers` begin."""
    kind: str
    """encoder, decoder, gemma4, or conv1d: a decoder that stores its weights as [inputs, outputs], as GPT-2 does."""
    gated: bool
    biases: dict[str, str]
    """By layer: yes, no, or the key of config.json that decides."""
    defaults: dict[str, int]
    """The sizes that `transformers` takes where a file gives none. The others follow from these."""
    further: dict[str, int | None]
    """The keys of `Further` that it reads and the biases that are on unless switched off, with their defaults."""
    expert_layout: str
    """NT, NN, or empty for a family without experts."""
    f32_router: bool
    shared_module: str
    """What its checkpoints call the shared experts, if it has any."""

    @property
    def is_like_llama(self) -> bool:
        """Its modules have Llama's names, and its heads may have a size and a number of K and V of their own."""
        return self.kind in ("decoder", "gemma4")


def keyed(cell: str) -> dict[str, int | None]:
    """From `first_k_dense_replace=3 moe_layers`."""
    settings = (setting.partition("=") for setting in cell.split())
    return {key: int(value) if value else None for key, _, value in settings}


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
            keyed(row["further"]),
            row["expert_layout"],
            row["router_dtype"] == "f32",
            row["shared_module"],
        )
        for row in rows
    }
