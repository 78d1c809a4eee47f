"""A Hugging Face config.json, as the linear layers of its model."""

import json
import re
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from gemmscope.core import notation
from gemmscope.core.base import Refusal, explain
from gemmscope.core.gemm import Dimension
from gemmscope.core.wording import listed
from gemmscope.program.read import transformer
from gemmscope.program.read.quantization import Quantization
from gemmscope.program.read.tally import Understood
from gemmscope.program.read.transformer import Family, Layer, Sizes
from gemmscope.program.shapes.spec import DEFAULT_TOKENS, FileSource

KIND = "a Hugging Face config.json"
_MOST_BYTES = 2**22
_INSTEAD = "run `gemmscope advise` on the model"
_EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts")
_WITH_LM_HEAD = ("ForCausalLM", "LMHeadModel", "ForMaskedLM", "ForPreTraining", "ForConditionalGeneration")
_WITH_OTHER_HEAD = ("ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering", "ForMultipleChoice")
_ENDINGS = "|".join([*_WITH_LM_HEAD, *_WITH_OTHER_HEAD, "Model"])


def _named(*keys: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*keys))


class _Config(BaseModel):
    """The sizes are named as those of `Sizes`. GPT-2 has keys of its own."""

    layers: Dimension | None = _named("num_hidden_layers", "n_layer")
    hidden: Dimension | None = _named("hidden_size", "n_embd")
    heads: Dimension | None = _named("num_attention_heads", "n_head")
    kv_heads: Dimension | None = _named("num_key_value_heads")
    head_size: Dimension | None = _named("head_dim")
    mlp: Dimension | None = _named("intermediate_size", "n_inner")
    vocabulary: Dimension | None = _named("vocab_size")
    attention_bias: bool | None = None
    mlp_bias: bool | None = None
    add_cross_attention: bool | None = None
    architectures: list[str] | None = None
    id2label: dict[str, Any] | None = None
    num_labels: Dimension | None = None
    dtype: str | None = _named("torch_dtype", "dtype")
    quantization_config: Quantization | None = None


def read(content: bytes, source: FileSource) -> Understood | None:
    """None if it is no JSON object."""
    if not (re.match(rb"\s*\{", content) or b'"model_type":' in content):
        return None
    if b'"model_type"' not in content or len(content) > _MOST_BYTES:
        raise Refusal(
            "it is JSON, but neither a PyTorch profiler trace, a run file nor a config.json with a model_type"
        )
    try:
        return _read(json.loads(content), source)
    except (json.JSONDecodeError, ValidationError, RecursionError, AttributeError) as error:
        raise Refusal(f"it is {KIND} that is damaged ({explain(error)})") from None


def _read(document: dict[str, Any], source: FileSource) -> Understood:
    nested = document.get("text_config") or {}
    # The outer file names the class, and often the precision and the quantization. Its sizes may be another tower's.
    outer = {key: document.get(key) for key in ("architectures", "torch_dtype", "dtype", "quantization_config")}
    text = {key: value for key, value in [*nested.items(), *outer.items()] if value is not None} if nested else document
    family = _family(text, str(text.get("model_type") or document.get("model_type")).strip().lower())
    config = _Config.model_validate(text)
    if config.add_cross_attention:
        raise Refusal(f"its cross-attention depends on another model's tokens: {_INSTEAD}")
    sizes = _sizes(config, family, nested=bool(nested))
    blocks = transformer.blocks(family, sizes, [key for key in ("attention_bias", "mlp_bias") if getattr(config, key)])
    head, notes = _head(config, family, sizes, nested=bool(nested))
    dtype = notation.precision(config.dtype) if config.dtype and not source.cast else source.dtype
    if quantization := config.quantization_config:
        blocks, remark = _quantized(blocks, quantization, source)
        notes.append(remark or f"Its quantization_config is not replayed: the layers are measured in {dtype}")
    assumed = {
        f"No number of tokens is given, so {DEFAULT_TOKENS:,} are taken": not source.tokens,
        f"No precision is given, so {dtype} is taken": not (config.dtype or source.cast),
        "Only its language model is read": nested or "vision_config" in document,
    }
    notes = [*(note for note, applies in assumed.items() if applies), *notes]
    tokens = source.tokens or DEFAULT_TOKENS
    return transformer.understood([*blocks, *head], tokens, dtype, KIND, notes, backward=source.backward)


def _family(text: dict[str, Any], model_type: str) -> Family:
    if any(text.get(key) for key in _EXPERTS):
        raise Refusal(f"it is a mixture of experts, whose GEMMs' sizes depend on the routing: {_INSTEAD}")
    known = transformer.families()
    if family := known.get(model_type) or known.get(f"{model_type}_text"):
        return family
    names = ", ".join(name.removesuffix("_text") for name in known)
    raise Refusal(f"its model_type {model_type!r:.40} is none of {names}: {_INSTEAD}")


def _sizes(config: _Config, family: Family, *, nested: bool) -> Sizes:
    """`transformers` leaves the sizes that have their default out of a text_config, but writes them all elsewhere."""
    needed = ["layers", "hidden", "heads", "vocabulary", *(["mlp"] if "mlp" in family.defaults else [])]
    if not nested and (absent := [name for name in needed if getattr(config, name) is None]):
        aliases: list[Any] = [_Config.model_fields[name].validation_alias for name in absent]
        raise Refusal(f"it is {KIND} without {listed(alias.choices[0] for alias in aliases)}")
    ignored = set() if family.kind == "decoder" else {"kv_heads", "head_size"}
    sizes = family.defaults | config.model_dump(include=set(Sizes._fields) - ignored, exclude_unset=True)
    hidden, heads = (sizes[name] or family.defaults[name] for name in ("hidden", "heads"))
    derived = family.defaults | {"kv_heads": heads, "head_size": hidden // heads, "mlp": 4 * hidden}
    return Sizes(**{name: sizes.get(name) or derived[name] for name in Sizes._fields})


def _head(config: _Config, family: Family, sizes: Sizes, *, nested: bool) -> tuple[list[Layer], list[str]]:
    """The layers after the last block that every token passes, and notes on them."""
    encoder = family.kind == "encoder"
    if not config.architectures:
        taken = "to have no head" if encoder else "to end in an lm_head"
        note = f"It names no architectures, so the model is taken {taken}"
        return [] if encoder else transformer.lm_head(family, sizes), [note]
    name = config.architectures[0].strip()
    # A class of the model's own, as with trust_remote_code, may have any layers.
    prefix = r"\w{1,40}?" if nested else f"{family.class_prefix}(?:Text)?"
    if not (found := re.fullmatch(f"(?i:{prefix})({_ENDINGS})", name)):
        raise Refusal(f"its architecture {name!r:.60} is no class whose layers are known: {_INSTEAD}")
    labels = config.num_labels or len(config.id2label or ()) or 2
    if found[1] in _WITH_LM_HEAD:
        return transformer.lm_head(family, sizes), []
    if found[1] == "ForTokenClassification":
        return [Layer("classifier", sizes.hidden, labels, bias=True)], []
    if found[1] == "ForQuestionAnswering":
        return [Layer("qa_outputs", sizes.hidden, labels if encoder else 2, bias=True)], []
    if found[1] == "ForSequenceClassification" and not encoder:
        return [Layer("score", sizes.hidden, labels, bias=False)], []
    return [], ["Its pooler and any classifier take one token of each sequence, and are left out"] if encoder else []


def _quantized(blocks: list[Layer], quantization: Quantization, source: FileSource) -> tuple[list[Layer], str]:
    """The remark is empty where they stay as they are. Gradients are not taken through a quantized checkpoint."""
    scaling = quantization.fp8_scaling
    if not scaling or source.cast or source.backward:
        return blocks, ""
    if not quantization.covers_every_block:
        raise Refusal(f"its quantization_config makes only some layers FP8: give --dtype for all, or {_INSTEAD}")
    remark = "Its blocks are FP8, as its quantization_config says, without the time to quantize their inputs"
    if scaling == "block":
        scaling, remark = "row", f"{remark}. Block scaling is measured as row scaling"
    return [layer._replace(fp8=scaling) for layer in blocks], remark
