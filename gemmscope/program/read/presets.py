"""The linear layers of public transformers, worked out from the sizes in data/transformers.csv."""

import csv
import functools

from gemmscope.core.base import Refusal
from gemmscope.core.paths import DATA_DIR
from gemmscope.program.read import transformer
from gemmscope.program.read.tally import Understood
from gemmscope.program.shapes.spec import PresetSource


@functools.cache
def models() -> dict[str, dict[str, str]]:
    rows = csv.DictReader((DATA_DIR / "transformers.csv").read_text(encoding="utf-8").splitlines())
    return {row["preset"]: row for row in rows}


def read(source: PresetSource) -> Understood:
    if source.preset not in models():
        raise Refusal(f"there is no preset {source.preset}; the presets are {', '.join(models())}")
    row = models()[source.preset]
    given = {name: int(row[name]) for name in transformer.Sizes._fields if name in row}
    family = transformer.families()[row["model_type"]]
    sizes = transformer.Sizes(**given, head_size=given["hidden"] // given["heads"])
    layers = [*transformer.blocks(family, sizes), *transformer.lm_head(family, sizes)]
    return transformer.understood(layers, source.tokens, source.dtype, "a preset", backward=source.backward)
