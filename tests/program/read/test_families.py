"""Each family against the layers that `transformers` builds on the meta device."""

import collections
import json

import pytest

from gemmscope.program.read.families import EXPERT_KEYS, families
from tests.program.read.test_huggingface import GPT2, SIZES, sparing
from tests.program.read.writing import read

pytestmark = pytest.mark.torch

FUSED = dict.fromkeys(("k_proj", "v_proj"), "q_proj") | {"up_proj": "gate_proj", "key": "query", "value": "query"}
FUSED |= {"in_proj_z": "in_proj_qkv", "in_proj_a": "in_proj_b"}
# Every family gets them all, so one that it does not read must change nothing.
FURTHER = {"moe_intermediate_size": 24, "intermediate_size_mlp": 88, "shared_expert_intermediate_size": 56}
FURTHER |= {"first_k_dense_replace": 1, "decoder_sparse_step": 2, "mlp_only_layers": [1], "num_hidden_layers": 6}
FURTHER |= {"interleave_moe_layer_step": 3, "q_lora_rank": None, "kv_lora_rank": 40, "qk_nope_head_dim": 10}
FURTHER |= {"qk_rope_head_dim": 4, "v_head_dim": 14, "linear_num_key_heads": 3, "linear_key_head_dim": 22}
FURTHER |= {"linear_num_value_heads": 9, "linear_value_head_dim": 26, "full_attention_interval": 2}
BIASED = {"attention_bias": True, "mlp_bias": True, "qkv_bias": False, "lm_head_bias": True}
BIASED |= {"num_key_value_heads": 2, "id2label": dict(enumerate("abc"))}


def weights(name, layer, hidden):
    """A module's own matrices: the name, N, K, the layout, whether it has a bias, and the experts."""
    torch = pytest.importorskip("torch")
    kind, has_bias = type(layer).__name__, getattr(layer, "bias", None) is not None
    if kind == "Conv1D":
        yield name, *layer.weight.shape[::-1], "NN", has_bias, None
    elif isinstance(layer, torch.nn.Linear) or (kind.endswith("Router") and hasattr(layer, "weight")):
        yield name, *layer.weight.shape, "NT", has_bias, None
    elif kind.endswith("Experts"):
        transposed = layer.down_proj.shape[2] == hidden
        for own in ("gate_up_proj", "down_proj"):
            experts, *sizes = getattr(layer, own).shape
            yield f"{name}.{own}", *(sizes[::-1] if transposed else sizes), "NN" if transposed else "NT", False, experts


def on_meta(class_name, config):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model_class = getattr(transformers, class_name)
    with torch.device("meta"):
        return model_class(model_class.config_class.from_dict(json.loads(json.dumps(config))))


def built(class_name, config, part=""):
    """The products of the model's linear layers that every token passes, with Q, K and V as one, and gate and up."""
    model, outputs = on_meta(class_name, config), collections.Counter()
    per_sequence = class_name.endswith("ForSequenceClassification")
    for name, layer in model.named_modules():
        if "pooler" in name or (per_sequence and "classifier" in name) or not (part in name or name == "lm_head"):
            continue
        for path, n, *rest in weights(name, layer, model.config.get_text_config().hidden_size):
            parent, _, own = path.rpartition(".")
            outputs[parent, FUSED.get(own, own), *rest] += n
    return collections.Counter((n, *rest) for (_, _, *rest), n in outputs.items())


def understood(class_name, config):
    found = collections.Counter()
    for shape in read(json.dumps(config | {"architectures": [class_name]})).shapes:
        gemm = shape.gemm
        found[gemm.n, gemm.k, gemm.layout, gemm.epilogue == "bias", gemm.groups] += shape.count
    return found


@pytest.mark.parametrize("model_type", families())
def test_a_family_has_the_layers_that_transformers_builds(model_type):
    transformers, family = pytest.importorskip("transformers"), families()[model_type]
    endings = "Model TextModel ForCausalLM LMHeadModel ForMaskedLM ForSequenceClassification ForTokenClassification"
    names = [family.class_prefix + ending for ending in (*endings.split(), "ForQuestionAnswering")]
    own = transformers.CONFIG_MAPPING[model_type]
    names = [name for name in names if getattr(getattr(transformers, name, None), "config_class", None) is own]
    small = SIZES | {"model_type": model_type, "pad_token_id": 0, "num_attention_heads": 32, "hidden_size": 128}
    if model_type == "gpt2":
        small = GPT2 | {"n_layer": 2}
    for key in family.further.keys() & EXPERT_KEYS:
        small |= {key: 16, "num_experts_per_tok": 2, "num_hidden_layers": 4}
    assert names
    for name in names:
        for config in (small, small | BIASED):
            assert understood(name, config) == built(name, config), name
    if family.further:
        config = small | FURTHER | ({"n_shared_experts": 3} if hasattr(own(), "n_shared_experts") else {})
        assert understood(names[0], config) == built(names[0], config)
    if family.is_like_llama:
        modules = on_meta(names[0], small).named_modules()
        every = [f"model.{name}" for name, layer in modules if any(weights(name, layer, small["hidden_size"]))]
        assert "fp8" not in {shape.gemm.dtype for shape in read(json.dumps(small | sparing(*every))).shapes}


@pytest.mark.parametrize("model_type", families())
def test_a_family_has_the_defaults_of_transformers(model_type):
    family, defaults = families()[model_type], pytest.importorskip("transformers").CONFIG_MAPPING[model_type]()
    keys = {"layers": "num_hidden_layers", "hidden": "hidden_size", "heads": "num_attention_heads"}
    for name, key in (keys | {"vocabulary": "vocab_size", "mlp": "intermediate_size"}).items():
        assert getattr(defaults, key, None) == family.defaults.get(name), key
    for key, default in family.further.items():
        # Llama 4's one shared expert and the interval of full attention are no attributes.
        assert default is None or getattr(defaults, key, default) == default, key


@pytest.mark.parametrize(
    ("class_name", "model_type", "text"),
    [
        ("Gemma3ForConditionalGeneration", "gemma3", {"model_type": "gemma3_text", "hidden_size": 64}),
        ("LlavaForConditionalGeneration", "llava", {"model_type": "llama"}),
        ("Qwen3VLForConditionalGeneration", "qwen3_vl", {"hidden_size": 64, "head_dim": 16}),
        ("Qwen3VLMoeForConditionalGeneration", "qwen3_vl_moe", {"hidden_size": 64, "num_local_experts": 12}),
        ("Llama4ForConditionalGeneration", "llama4", {"hidden_size": 64, "moe_layers": [1]}),
    ],
)
def test_a_nested_language_model_has_the_layers_that_transformers_builds(class_name, model_type, text):
    config = {"model_type": model_type, "text_config": text | {"num_hidden_layers": 2}}
    assert understood(class_name, config) == built(class_name, config, "language_model")


@pytest.mark.parametrize(
    "keys",
    [
        {"num_kv_shared_layers": 2, "use_double_wide_mlp": True, "num_global_key_value_heads": 1},
        {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "hidden_size_per_layer_input": 0},
        {"enable_moe_block": True, "num_experts": 12, "top_k_experts": 2, "moe_intermediate_size": 24},
    ],
)
def test_gemma_4_as_published_and_as_transformers_saves_it(keys):
    config = SIZES | keys | {"model_type": "gemma4_text", "num_hidden_layers": 8, "global_head_dim": 48}
    saved = json.loads(pytest.importorskip("transformers").Gemma4TextConfig.from_dict(dict(config)).to_json_string())
    name = "Gemma4ForCausalLM"
    assert understood(name, config) == understood(name, saved) == built(name, config)
