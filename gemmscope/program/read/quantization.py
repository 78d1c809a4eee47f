"""The quantization_config of a config.json, where it makes a model's linear layers FP8 GEMMs."""

import re
from typing import Literal

from pydantic import BaseModel

_IN_A_BLOCK = re.compile(r"self_attn|mlp|_proj|layers\.\d+\.?\*?$")
_NO_TEXT_GEMM = re.compile(r"norm|vision|visual|multi_modal")


class _Format(BaseModel):
    type: str = ""
    num_bits: int = 0
    strategy: str | None = None


class _Group(BaseModel):
    weights: _Format | None = None
    input_activations: _Format | None = None
    targets: list[str] = ["Linear"]


class Quantization(BaseModel):
    """As transformers, FBGEMM, compressed-tensors and ModelOpt write it."""

    quant_method: str = ""
    quant_algo: str | None = None
    weight_block_size: list[int] | None = None
    config_groups: dict[str, _Group] | None = None
    modules_to_not_convert: list[str] | None = None
    ignored_layers: list[str] | None = None
    ignore: list[str] | None = None

    @property
    def fp8_scaling(self) -> Literal["", "tensor", "row", "block"]:
        """Empty unless both the weights and the activations are FP8: otherwise no FP8 GEMM runs."""
        if self.quant_method == "fp8" or self.quant_algo == "FP8":
            return "block" if self.weight_block_size else "tensor"
        if self.quant_method == "fbgemm_fp8":
            return "row"
        groups = (self.config_groups or {}).values()
        formats = [part or _Format() for group in groups for part in (group.weights, group.input_activations)]
        if {(part.type, part.num_bits) for part in formats} != {("float", 8)}:
            return ""
        strategies = {part.strategy for part in formats}
        return "tensor" if strategies == {"tensor"} else "block" if strategies & {"block", "group"} else "row"

    @property
    def covers_every_block(self) -> bool:
        spared = (self.modules_to_not_convert or []) + (self.ignored_layers or []) + (self.ignore or [])
        every_linear = all(group.targets == ["Linear"] for group in (self.config_groups or {}).values())
        return every_linear and not any(_IN_A_BLOCK.search(name) and not _NO_TEXT_GEMM.search(name) for name in spared)
