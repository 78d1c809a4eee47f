"""A Hugging Face config.json, as the linear layers of its model."""

import json
import re
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from gemmscope.core import notation
from gemmscope.core.base import Refusal, explain
from gemmscope.core.gemm import Dimension
from gemmscope.core.wording import listed
from gemmscope.program.read import gemma4, layers, transformer
from gemmscope.program.read.families import EXPERT_KEYS, Family, Further, Sizes, families
from gemmscope.program.read.layers import Layer
from gemmscope.program.read.quantization import Quantization
from gemmscope.program.read.tally import Understood
from gemmscope.program.shapes.spec import DEFAULT_TOKENS, FileSource

KIND = "a Hugging Face config.json"
_MOST_BYTES = 2**22
_INSTEAD = "run `gemmscope advise` on the model"
_MOST_BLOCKS = 1024
# Their classes are those of another family.
_RENAMED = {"kimi_k2": "deepseek_v3"}
# llm-compressor once wrote the second.
_QUANTIZATION_KEYS = ("quantization_config", "compression_config")
# Beside a text_config, the outer file names the class and its labels, and often the precision and the quantization.
# Its sizes may be another tower's.
_OUTER_KEYS = ("architectures", "id2label", "num_labels", "torch_dtype", "dtype", *_QUANTIZATION_KEYS)
_PREDICTION_KEYS = ("num_nextn_predict_layers", "mtp_num_hidden_layers")
_BIAS_KEYS = ("attention_bias", "mlp_bias", "qkv_bias", "lm_head_bias")
_WITH_LM_HEAD = ("ForCausalLM", "LMHeadModel", "ForMaskedLM", "ForPreTraining", "ForConditionalGeneration")
_WITH_OTHER_HEAD = ("ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering", "ForMultipleChoice")
_ENDINGS = "|".join([*_WITH_LM_HEAD, *_WITH_OTHER_HEAD, "Model"])


def _named(*keys: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*keys))


class _File(BaseModel):
    text_config: dict[str, Any] | None = None


class _Config(BaseModel):
    """The sizes are named as those of `Sizes`. GPT-2 has keys of its own."""

    layers: Annotated[int, Field(ge=1, le=_MOST_BLOCKS)] | None = _named("num_hidden_layers", "n_layer")
    hidden: Dimension | None = _named("hidden_size", "n_embd")
    heads: Dimension | None = _named("num_attention_heads", "n_head")
    kv_heads: Dimension | None = _named("num_key_value_heads")
    head_size: Dimension | None = _named("head_dim")
    mlp: Dimension | None = _named("intermediate_size", "n_inner")
    vocabulary: Dimension | None = _named("vocab_size")
    attention_bias: bool | None = None
    mlp_bias: bool | None = None
    qkv_bias: bool | None = None
    lm_head_bias: bool | None = None
    add_cross_attention: bool | None = None
    architectures: list[str] | None = None
    id2label: dict[str, Any] | None = None
    num_labels: Dimension | None = None
    dtype: str | None = _named("torch_dtype", "dtype")
    quantization: Quantization | None = _named(*_QUANTIZATION_KEYS)

    @property
    def switched_on(self) -> list[str]:
        return [key for key in _BIAS_KEYS if getattr(self, key)]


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
    except (json.JSONDecodeError, ValidationError, RecursionError) as error:
        raise Refusal(f"it is {KIND} that is damaged ({explain(error)})") from None


def _read(document: dict[str, Any], source: FileSource) -> Understood:
    nested = _File.model_validate(document).text_config
    outer = {key: document[key] for key in _OUTER_KEYS if document.get(key) is not None}
    # A null under one spelling must not hide a value under the other.
    text = {key: value for key, value in (nested or document).items() if value is not None or key not in _OUTER_KEYS}
    text |= outer
    family = _family(text, str(text.get("model_type") or document.get("model_type")).strip().lower())
    config = _Config.model_validate(family.further | text)
    if config.add_cross_attention:
        raise Refusal(f"its cross-attention depends on another model's tokens: {_INSTEAD}")
    sizes = _sizes(config, family, nested=bool(nested))
    if family.kind == "gemma4":
        blocks = gemma4.blocks(family, sizes, gemma4.Keys.model_validate(text), config.switched_on)
    else:
        blocks = transformer.blocks(family, sizes, _further(text, family, nested=bool(nested)), config.switched_on)
    head, notes = _head(config, family, sizes, nested=bool(nested))
    quantization, cast = config.quantization, source.cast
    # Gradients are not taken through a quantized checkpoint.
    in_fp8 = quantization and quantization.fp8_scaling != "none" and not source.backward
    dtype = source.dtype
    if in_fp8 and cast and dtype == "fp8":
        # That asks for the checkpoint as it is, as with a preset.
        cast, dtype = False, "bf16"
    if config.dtype and not cast:
        dtype = notation.precision(config.dtype)
    if quantization and in_fp8 and not cast:
        blocks = quantization.applied(blocks, family)
        notes.append("Layers are FP8 where its quantization_config says so, without the time to quantize inputs")
    elif quantization:
        notes.append(f"Its quantization_config is not replayed: the layers are measured in {dtype}")
    assumed = {
        f"No number of tokens is given, so {DEFAULT_TOKENS:,} are taken": not source.tokens,
        f"No precision is given, so {dtype} is taken": not (config.dtype or cast),
        "Only its language model is read": nested or "vision_config" in document,
        "Its layers for multi-token prediction are left out": any(map(text.get, _PREDICTION_KEYS)),
        "The layers are those of `transformers`, not those of the code that its auto_map names": "auto_map" in document,
    }
    notes = [*(note for note, applies in assumed.items() if applies), *notes]
    tokens = source.tokens or DEFAULT_TOKENS
    return layers.understood([*blocks, *head], tokens, dtype, KIND, notes, backward=source.backward)


def _family(text: dict[str, Any], model_type: str) -> Family:
    known = families()
    if not (family := known.get(_RENAMED.get(model_type, model_type)) or known.get(f"{model_type}_text")):
        names = ", ".join(sorted(name.removesuffix("_text") for name in known))
        raise Refusal(f"its model_type {model_type!r:.40} is none of {names}: {_INSTEAD}")
    if any(map(text.get, EXPERT_KEYS)) and not family.expert_layout:
        raise Refusal(f"it has experts, which {model_type} has not in `transformers`: {_INSTEAD}")
    if text.get("moe_layer_freq") not in (1, "1", None):
        raise Refusal(f"its moe_layer_freq is not 1, which only the model's own code reads: {_INSTEAD}")
    return family


def _further(text: dict[str, Any], family: Family, *, nested: bool) -> Further:
    """A key that the family does not read changes nothing, as in `transformers`."""
    given = {key: text.get(key, default) for key, default in family.further.items()}
    if own_key := next((key for key in EXPERT_KEYS if key in given), None):
        # Releases of `transformers` write the same count under different keys.
        counts = [text[key] for key in (own_key, *EXPERT_KEYS) if key in text]
        if not nested and not (counts and "num_experts_per_tok" in text):
            raise Refusal(f"it is {KIND} without {'num_experts_per_tok' if counts else own_key}")
        given[own_key] = counts[0] if counts else given[own_key]
    return Further.model_validate(given)


def _sizes(config: _Config, family: Family, *, nested: bool) -> Sizes:
    """`transformers` leaves the sizes that have their default out of a text_config, but writes them all elsewhere."""
    needed = ["layers", "hidden", "heads", "vocabulary", *(["mlp"] if "mlp" in family.defaults else [])]
    if not nested and (absent := [name for name in needed if getattr(config, name) is None]):
        aliases: list[Any] = [_Config.model_fields[name].validation_alias for name in absent]
        raise Refusal(f"it is {KIND} without {listed(alias.choices[0] for alias in aliases)}")
    ignored = set() if family.is_like_llama else {"kv_heads", "head_size"}
    sizes = family.defaults | config.model_dump(include=set(Sizes._fields) - ignored, exclude_unset=True)
    hidden, heads = (sizes[name] or family.defaults[name] for name in ("hidden", "heads"))
    derived = family.defaults | {"kv_heads": heads, "head_size": hidden // heads, "mlp": 4 * hidden}
    return Sizes(**{name: sizes.get(name) or derived[name] for name in Sizes._fields})


def _head(config: _Config, family: Family, sizes: Sizes, *, nested: bool) -> tuple[list[Layer], list[str]]:
    """The layers after the last block that every token passes, and notes on them."""
    encoder, lm_head = family.kind == "encoder", transformer.lm_head(family, sizes, config.switched_on)
    if not config.architectures:
        taken = "to have no head" if encoder else "to end in an lm_head"
        note = f"It names no architectures, so the model is taken {taken}"
        return [] if encoder else lm_head, [note]
    name = config.architectures[0].strip()
    # A class of the model's own, as with trust_remote_code, may have any layers.
    prefix = r"\w{1,40}?" if nested else f"{family.class_prefix}(?:Text)?"
    if not (found := re.fullmatch(f"(?i:{prefix})({_ENDINGS})", name)):
        raise Refusal(f"its architecture {name!r:.60} is no class whose layers are known: {_INSTEAD}")
    labels = config.num_labels or len(config.id2label or ()) or 2
    if found[1] in _WITH_LM_HEAD:
        return lm_head, []
    if found[1] == "ForTokenClassification":
        return [Layer("classifier", sizes.hidden, labels, bias=True)], []
    if found[1] == "ForQuestionAnswering":
        return [Layer("qa_outputs", sizes.hidden, labels if encoder else 2, bias=True)], []
    if found[1] == "ForSequenceClassification" and not encoder:
        return [Layer("score", sizes.hidden, labels, bias=False)], []
    return [], ["Its pooler and any classifier take one token of each sequence, and are left out"] if encoder else []
