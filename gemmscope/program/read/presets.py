"""The linear layers of public transformers, worked out from the sizes in data/transformers.csv."""

import csv
import functools

from gemmscope.core.base import Refusal
from gemmscope.core.paths import DATA_DIR
from gemmscope.core.scales import BLOCK
from gemmscope.program.read import layers, transformer
from gemmscope.program.read.families import Further, Sizes, families, keyed
from gemmscope.program.read.quantization import Quantization
from gemmscope.program.read.tally import Understood
from gemmscope.program.shapes.spec import PresetSource

_AS_PUBLISHED = "As in its FP8 checkpoint, the blocks are scaled by block and the routers and lm_head are not FP8"


@functools.cache
def models() -> dict[str, dict[str, str]]:
    rows = csv.DictReader((DATA_DIR / "transformers.csv").read_text(encoding="utf-8").splitlines())
    return {row["preset"]: row for row in rows}


def read(source: PresetSource) -> Understood:
    if source.preset not in models():
        raise Refusal(f"there is no preset {source.preset}; the presets are {', '.join(models())}")
    row = models()[source.preset]
    family, sizes = families()[row["model_type"]], Sizes(*(int(row[name]) for name in Sizes._fields))
    blocks = transformer.blocks(family, sizes, Further.model_validate(family.further | keyed(row["further"])))
    dtype, notes = source.dtype, []
    if dtype == "fp8" and row["fp8_scaling"] == "block" and not source.backward:
        blocks = Quantization(quant_method="fp8", weight_block_size=[BLOCK, BLOCK]).applied(blocks, family)
        dtype, notes = "bf16", [_AS_PUBLISHED]
    every = [*blocks, *transformer.lm_head(family, sizes)]
    return layers.understood(every, source.tokens, dtype, "a preset", notes, backward=source.backward)
