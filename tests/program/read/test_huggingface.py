import collections
import json

import pytest

from gemmscope.core.base import Refusal
from gemmscope.program.read import transformer
from tests.program.read.writing import counts, read

SIZES = {"hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 3, "num_attention_heads": 8}
SIZES |= {"vocab_size": 1001, "torch_dtype": "bfloat16"}
LLAMA = SIZES | {"model_type": "llama", "num_key_value_heads": 2}
GPT2 = {"model_type": "gpt2", "n_embd": 768, "n_layer": 12, "n_head": 12, "n_inner": None, "vocab_size": 50257}
FP8 = {"type": "float", "num_bits": 8}


def shapes(config, **source):
    return counts(json.dumps(config), tokens=5, **source)


def test_a_configuration_gives_its_linear_layers():
    layers = {"5x96x64": 3, "5x64x64": 3, "5x320x64": 3, "5x64x160": 3, "5x1001x64": 1}
    assert shapes(LLAMA) == {f"cublas:bf16:{size}": count for size, count in layers.items()}
    assert "cublas:f16:5x192x64" in shapes(LLAMA | {"head_dim": 16}, cast=True)


@pytest.mark.parametrize(("model_type", "embedder"), [("bert", "BertModel"), ("qwen3", "Qwen3Model")])
def test_an_embedder_has_no_lm_head(model_type, embedder):
    config = SIZES | {"model_type": model_type, "architectures": [embedder]}
    assert len(shapes(config)) == 4 and not any("1001" in gemm for gemm in shapes(config))


def test_gpt2s_layers_are_nn_with_a_bias_but_not_its_head():
    found = shapes(GPT2, backward=True)
    mlp_up = "5x3072x768:layout=NN:epilogue=bias", "5x768x3072", "768x3072x5:layout=TN"
    assert [found[f"cublas:f16:{gemm}"] for gemm in (*mlp_up, "5x50257x768")] == [12, 12, 12, 1]


def test_gpt2s_configuration_gives_its_preset(cli, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(GPT2))
    options = "--list", "--tokens", 512, "--backward", "--dtype", "bf16"
    assert cli("shapes", tmp_path / "config.json", *options)[:2] == cli("shapes", "--preset", "gpt2", *options)[:2]


def test_a_kernel_without_a_bias_still_gets_every_layer():
    understood = read(json.dumps(GPT2)).on("wgmma")
    assert sum(shape.count for shape in understood.shapes) == 49 and "biases are left out" in understood.notes[0]


@pytest.mark.parametrize(
    ("quantization", "gemm"),
    [
        ({"quant_method": "fp8", "ignored_layers": ["lm_head"]}, "fp8:5x96x64:scaling=tensor"),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, "fp8:5x96x64:scaling=row"),
        ({"config_groups": {"all": {"weights": FP8, "input_activations": FP8}}}, "fp8:5x96x64:scaling=row"),
        ({"config_groups": {"weights only": {"weights": FP8}}}, "bf16:5x96x64"),
        ({"quant_method": "awq"}, "bf16:5x96x64"),
    ],
)
def test_the_blocks_are_fp8_where_the_file_says_so(quantization, gemm):
    config = LLAMA | {"quantization_config": quantization}
    assert {f"cublas:{gemm}", "cublas:bf16:5x1001x64"} <= shapes(config).keys()
    assert "cublas:f16:5x96x64" in shapes(config, cast=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "mixtral", "num_local_experts": 8}, "mixture of experts"),
        ({"text_config": {"model_type": "llama4_text", "num_local_experts": 16}}, "mixture of experts"),
        ({"model_type": "t5"}, "'t5' is none of"),
        ({"architectures": ["LlamaForRewardModel"]}, "no class whose layers are known"),
        ({"hidden_size": 0}, "hidden_size"),
        ({"vocab_size": None}, "without vocab_size"),
        ({"text_config": ["llama"]}, "damaged"),
        ({"quantization_config": {"quant_method": "fp8", "ignore": ["model.layers.0.mlp"]}}, "only some layers"),
    ],
)
def test_what_cannot_be_given_exactly_is_refused(changes, cause):
    with pytest.raises(Refusal, match=cause):
        shapes(LLAMA | changes)


def built(class_name, config, part=""):
    """The products of the model's linear layers that every token passes, with Q, K and V as one, and gate and up."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model_class = getattr(transformers, class_name)
    with torch.device("meta"):
        model = model_class(model_class.config_class.from_dict(json.loads(json.dumps(config))))
    fused = dict.fromkeys(("k_proj", "v_proj"), "q_proj") | {"up_proj": "gate_proj", "key": "query", "value": "query"}
    outputs = collections.Counter()
    per_sequence = class_name.endswith("ForSequenceClassification")
    for name, layer in model.named_modules():
        if "pooler" in name or (per_sequence and "classifier" in name) or not (part in name or name == "lm_head"):
            continue
        if (conv1d := type(layer).__name__ == "Conv1D") or isinstance(layer, torch.nn.Linear):
            n, k = layer.weight.shape[::-1] if conv1d else layer.weight.shape
            parent, _, own = name.rpartition(".")
            outputs[parent, fused.get(own, own), k, "NN" if conv1d else "NT", layer.bias is not None] += n
    return collections.Counter((n, *rest) for (_, _, *rest), n in outputs.items())


def understood(class_name, config):
    found = read(json.dumps(config | {"architectures": [class_name]})).shapes
    return {(s.gemm.n, s.gemm.k, s.gemm.layout, s.gemm.epilogue == "bias"): s.count for s in found}


@pytest.mark.torch
@pytest.mark.parametrize("model_type", transformer.families())
def test_a_family_has_the_layers_that_transformers_builds(model_type):
    transformers, family = pytest.importorskip("transformers"), transformer.families()[model_type]
    endings = "Model TextModel ForCausalLM LMHeadModel ForMaskedLM ForSequenceClassification ForTokenClassification"
    names = [family.class_prefix + ending for ending in (*endings.split(), "ForQuestionAnswering")]
    own = transformers.CONFIG_MAPPING[model_type]
    names = [name for name in names if getattr(getattr(transformers, name, None), "config_class", None) is own]
    small = SIZES | {"model_type": model_type, "pad_token_id": 0, "num_attention_heads": 32, "hidden_size": 128}
    if model_type == "gpt2":
        small = GPT2 | {"n_layer": 2}
    biased = {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 2, "id2label": dict(enumerate("abc"))}
    assert names
    for name in names:
        for config in (small, small | biased):
            assert understood(name, config) == built(name, config), name
    defaults = own()
    keys = "num_hidden_layers", "hidden_size", "num_attention_heads", "vocab_size"
    assert [getattr(defaults, key) for key in keys] == [
        family.defaults[name] for name in ("layers", "hidden", "heads", "vocabulary")
    ]
    assert getattr(defaults, "intermediate_size", None) == family.defaults.get("mlp")


@pytest.mark.torch
@pytest.mark.parametrize(
    ("class_name", "model_type", "text"),
    [
        ("Gemma3ForConditionalGeneration", "gemma3", {"model_type": "gemma3_text", "hidden_size": 64}),
        ("LlavaForConditionalGeneration", "llava", {"model_type": "llama"}),
        ("Qwen3VLForConditionalGeneration", "qwen3_vl", {"hidden_size": 64, "head_dim": 16}),
    ],
)
def test_a_nested_language_model_has_the_layers_that_transformers_builds(class_name, model_type, text):
    config = {"model_type": model_type, "text_config": text | {"num_hidden_layers": 2}}
    assert understood(class_name, config) == built(class_name, config, "language_model")
