"""The quantization_config of a config.json, where it makes a model's linear layers FP8 GEMMs."""

import fnmatch
import re
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from gemmscope.core.base import Refusal
from gemmscope.core.scales import BLOCK, Scaling
from gemmscope.program.read.families import Family
from gemmscope.program.read.layers import Layer

_INSTEAD = "give --dtype bf16 to measure all in one precision, or run `gemmscope advise` on the model"
# A layer's modules in a block. Spaces part those that are measured as one product, and bars other names for them all.
# No checkpoint quantizes a router.
_MODULES = {
    "qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj | self_attn.qkv_proj",
    "qk": "self_attn.q_proj self_attn.k_proj",
    "attention_out": "self_attn.o_proj | self_attn.dense",
    **{name: f"self_attn.{name}_proj" for name in ("q", "q_a", "q_b", "kv_b")},
    "kv_a": "self_attn.kv_a_proj_with_mqa",
    "linear_qkvz": "linear_attn.in_proj_qkv linear_attn.in_proj_z | linear_attn.in_proj_qkvz",
    "linear_ba": "linear_attn.in_proj_b linear_attn.in_proj_a | linear_attn.in_proj_ba",
    "linear_out": "linear_attn.out_proj",
    "mlp_up": "mlp.fc1",
    "mlp_gate_up": "mlp.gate_proj mlp.up_proj | mlp.gate_up_proj",
    "mlp_down": "mlp.down_proj | mlp.fc2",
    "shared_gate_up": "mlp.{shared}.gate_proj mlp.{shared}.up_proj | mlp.{shared}.gate_up_proj",
    "shared_down": "mlp.{shared}.down_proj",
    "experts_gate_up": "mlp.experts.0.gate_proj mlp.experts.0.up_proj | mlp.experts.0.w1 mlp.experts.0.w3 "
    "| mlp.experts.gate_up_proj | experts",
    "experts_down": "mlp.experts.0.down_proj | mlp.experts.0.w2 | mlp.experts.down_proj | experts",
    "per_layer_gate": "per_layer_input_gate",
    "per_layer_out": "per_layer_projection",
    "per_layer_inputs": "per_layer_model_projection",
}
_SYNONYMS = {"feed_forward": "mlp", "block_sparse_moe": "mlp"}
_OUTSIDE_THE_BLOCKS = ("per_layer_inputs",)
# The path to the language model differs between classes, and between releases of `transformers`.
_PART_OF_ITS_PATH = r"(?:model|language_model|text_model|llm|thinker|transformer)\b"
_LANGUAGE_MODEL = re.compile(rf"\b{_PART_OF_ITS_PATH}(?:\\?\.{_PART_OF_ITS_PATH})*")
_NO_BLOCKS_GEMM = re.compile(r"norm|vision|visual|audio|multi_modal|mm_projector|mtp|embed|lm_head|classifier|pooler")
_WILDCARDS = {".*": "*", r"\d+": "[0-9]*", "[0-9]+": "[0-9]*", r"\.": ".", "[.]": ".", ".": "?"}
_WILDCARD = re.compile("|".join(map(re.escape, _WILDCARDS)))
_MOST_GLOBS, _LONGEST_NAME = 500, 200


class _Format(BaseModel):
    type: str = ""
    num_bits: int = 0
    strategy: str | None = None
    block_structure: list[int] | None = None


class _Group(BaseModel):
    weights: _Format | None = None
    input_activations: _Format | None = None
    targets: list[str] = ["Linear"]


class Quantization(BaseModel):
    """As transformers, FBGEMM, compressed-tensors and ModelOpt write it."""

    quant_method: str = ""
    quant_algo: str | None = None
    dequantize: bool = False
    expert_dtype: str | None = None
    weight_block_size: list[int] | None = None
    config_groups: dict[str, _Group] | None = None
    modules_to_not_convert: list[str] | None = None
    ignored_layers: list[str] | None = None
    ignore: list[str] | None = None
    exclude_modules: list[str] | None = None

    @property
    def fp8_scaling(self) -> Scaling:
        """It is none unless both the weights and the activations are FP8: otherwise no FP8 GEMM runs."""
        if self.dequantize:
            return "none"
        if self.quant_method == "fp8" or self.quant_algo == "FP8":
            return "block" if self.weight_block_size else "tensor"
        if self.quant_method == "fbgemm_fp8" or self.quant_algo == "FP8_PER_CHANNEL_PER_TOKEN":
            return "row"
        formats = [part or _Format() for group in self._groups for part in (group.weights, group.input_activations)]
        if {(part.type, part.num_bits) for part in formats} != {("float", 8)}:
            return "none"
        strategies = {part.strategy for part in formats}
        return "tensor" if strategies == {"tensor"} else "block" if strategies & {"block", "group"} else "row"

    def applied(self, layers: Iterable[Layer], family: Family) -> list[Layer]:
        """The blocks' layers, in FP8 but for those that it spares."""
        if self.expert_dtype and self.expert_dtype != "fp8":
            raise Refusal(f"its experts are {self.expert_dtype:.20}, and only its other layers FP8: {_INSTEAD}")
        scaling, spared = self.fp8_scaling, self._spared()
        blocks = [group.weights and group.weights.block_structure for group in self._groups] or [self.weight_block_size]
        if scaling == "block" and any(block != [BLOCK, BLOCK] for block in blocks):
            raise Refusal(f"its FP8 weights are not scaled in blocks of {BLOCK}×{BLOCK}: {_INSTEAD}")
        some_targets = any(group.targets != ["Linear"] for group in self._groups)
        some_experts = any(re.search(r"experts\W+\d", name) for name in spared)
        if some_targets or some_experts or (spared and not family.is_like_llama):
            raise Refusal(f"its quantization_config makes only some layers FP8: {_INSTEAD}")
        names = _Names(spared)
        return [part for layer in layers for part in _split(layer, family, scaling, names)]

    @property
    def _groups(self) -> list[_Group]:
        return list((self.config_groups or {}).values())

    def _spared(self) -> list[str]:
        lists = self.modules_to_not_convert, self.ignored_layers, self.ignore, self.exclude_modules
        return [name for names in lists for name in names or () if "|" in name or not _NO_BLOCKS_GEMM.search(name)]


class _Names:
    """Modules by any run of their path's parts, by a glob, or by a simple regular expression after `re:`."""

    def __init__(self, names: Iterable[str]) -> None:
        patterns = {_in_usual_words(name) for name in names}
        self._plain = {pattern for pattern in patterns if not re.search(r"^re:|[^\w.]", pattern)}
        globs = patterns - self._plain
        if len(globs) > _MOST_GLOBS:
            raise Refusal(f"its quantization_config has more than {_MOST_GLOBS} patterns: {_INSTEAD}")
        self._globs = re.compile("|".join(fnmatch.translate(_glob(pattern)) for pattern in globs) or "$")

    def __contains__(self, module: str) -> bool:
        parts = module.split(".")
        runs = (".".join(parts[start:end]) for end in range(len(parts) + 1) for start in range(end))
        return not self._plain.isdisjoint(runs) or bool(self._globs.match(f".{module}."))


def _in_usual_words(name: str) -> str:
    """With the language model as `model`."""
    usual = _LANGUAGE_MODEL.sub("model", name, count=1)
    for synonym, word in _SYNONYMS.items():
        usual = usual.replace(synonym, word)
    before, has_blocks, _ = usual.removeprefix("re:").partition("layers")
    if has_blocks and "|" not in name and re.search(r"\w", before.replace("model", "", 1)):
        raise Refusal(
            f"its quantization_config spares {name!r:.60}, which may or may not be of its language model: {_INSTEAD}"
        )
    return usual if name.startswith("re:") else usual.removesuffix(".weight").strip(".")


def _glob(pattern: str) -> str:
    """For a module's path between dots. A file's own regular expression is never run, since one can take for ever."""
    body = pattern.removeprefix("re:").removeprefix("^").removesuffix("$")
    if len(body) > _LONGEST_NAME or re.search(r"[^\w*]", _WILDCARD.sub("", body)):
        raise Refusal(f"its quantization_config spares {pattern!r:.60}, which is too intricate to read: {_INSTEAD}")
    if not pattern.startswith("re:"):
        return f"*.{body}.*"
    return "*" + _WILDCARD.sub(lambda found: _WILDCARDS[found[0]], body) + ("." if pattern.endswith("$") else "*")


def _split(layer: Layer, family: Family, scaling: Scaling, spared: _Names) -> Iterator[Layer]:
    """The layer in the blocks where it is FP8, and in those where it is not."""
    modules = _MODULES.get(layer.name, "").format(shared=family.shared_module)
    kept = {block for block in layer.blocks if not modules or _is_spared(layer.name, modules, block, spared)}
    if quantized := [block for block in layer.blocks if block not in kept]:
        yield layer._replace(blocks=quantized, fp8=scaling)
    if kept:
        yield layer._replace(blocks=sorted(kept))


def _is_spared(layer: str, modules: str, block: int, spared: _Names) -> bool:
    parent = "model" if layer in _OUTSIDE_THE_BLOCKS else f"model.layers.{block}"
    spellings = [[f"{parent}.{name}" in spared for name in names.split()] for names in modules.split("|")]
    if any(any(parts) and not all(parts) for parts in spellings):
        raise Refusal(f"its quantization_config makes only a part of {layer} FP8, which is one product: {_INSTEAD}")
    return any(map(all, spellings))
