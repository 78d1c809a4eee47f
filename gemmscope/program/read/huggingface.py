"""A Hugging Face config.json, as the linear layers of its model."""

import json
import re

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from gemmscope.core import notation
from gemmscope.core.base import Refusal, explain
from gemmscope.core.gemm import Dimension
from gemmscope.program.read import presets
from gemmscope.program.read.tally import Understood
from gemmscope.program.shapes.spec import DEFAULT_TOKENS, FileSource

KIND = "a Hugging Face config.json"
# Whether the MLP is gated.
_ARCHITECTURES = {"gpt2": False, "bert": False, "llama": True, "mistral": True, "qwen2": True, "qwen3": True}
_MOST_BYTES = 2**22


class _Config(BaseModel):
    """GPT-2 has names of its own."""

    hidden_size: Dimension = Field(validation_alias=AliasChoices("hidden_size", "n_embd"))
    num_hidden_layers: Dimension = Field(validation_alias=AliasChoices("num_hidden_layers", "n_layer"))
    num_attention_heads: Dimension = Field(validation_alias=AliasChoices("num_attention_heads", "n_head"))
    intermediate_size: Dimension | None = Field(None, validation_alias=AliasChoices("intermediate_size", "n_inner"))
    num_key_value_heads: Dimension | None = None
    head_dim: Dimension | None = None
    vocab_size: Dimension
    dtype: str | None = Field(None, validation_alias=AliasChoices("torch_dtype", "dtype"))
    quantization_config: object = None


def read(content: bytes, source: FileSource) -> Understood | None:
    """None if it is no JSON object."""
    if not (re.match(rb"\s*\{", content) or b'"model_type":' in content):
        return None
    if b'"model_type"' not in content or len(content) > _MOST_BYTES:
        raise Refusal(
            "it is JSON, but neither a PyTorch profiler trace, a run file nor a config.json with a model_type"
        )
    try:
        document = json.loads(content)
        architecture = str(document.get("model_type")).strip().lower()
        if architecture not in _ARCHITECTURES:
            known = ", ".join(_ARCHITECTURES)
            raise Refusal(
                f"its model_type {architecture!r:.40} is none of {known}: run `gemmscope advise` on the model"
            )
        return _layers(_Config.model_validate(document), architecture, source)
    except (json.JSONDecodeError, ValidationError, RecursionError, AttributeError) as error:
        raise Refusal(f"it is {KIND} that is damaged ({explain(error)})") from None


def _layers(config: _Config, architecture: str, source: FileSource) -> Understood:
    if config.intermediate_size is None and architecture != "gpt2":
        raise Refusal(f"it is {KIND} without intermediate_size")
    model = presets.Transformer(
        layers=config.num_hidden_layers,
        hidden=config.hidden_size,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads or config.num_attention_heads,
        head_size=config.head_dim or config.hidden_size // config.num_attention_heads,
        mlp=config.intermediate_size or 4 * config.hidden_size,
        gated=_ARCHITECTURES[architecture],
        vocabulary=config.vocab_size,
    )
    dtype = notation.precision(config.dtype) if config.dtype and not source.cast else source.dtype
    assumed = {
        f"No number of tokens is given, so {DEFAULT_TOKENS:,} are taken": not source.tokens,
        f"No precision is given, so {dtype} is taken": not (config.dtype or source.cast),
        f"Its quantization_config is not replayed: the layers are measured in {dtype}": config.quantization_config,
    }
    tally = presets.linear_layers(model, source.tokens or DEFAULT_TOKENS, dtype, backward=source.backward)
    return tally.understood(KIND, *(note for note, applies in assumed.items() if applies))
