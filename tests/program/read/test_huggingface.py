import json

import pytest

from gemmscope.core.base import Refusal
from gemmscope.present.spreadsheet import to_csv
from gemmscope.program.shapes.figures import listing
from tests.program.read.writing import counts, read

SIZES = {"hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 3, "num_attention_heads": 8}
SIZES |= {"vocab_size": 1001, "torch_dtype": "bfloat16"}
LLAMA = SIZES | {"model_type": "llama", "num_key_value_heads": 2}
GPT2 = {"model_type": "gpt2", "n_embd": 768, "n_layer": 12, "n_head": 12, "n_inner": None, "vocab_size": 50257}
MIXTURE = LLAMA | {"model_type": "qwen3_moe", "num_experts": 16, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
DEEPSEEK = MIXTURE | {"model_type": "deepseek_v3", "first_k_dense_replace": 0}
EXPERTS = {"experts_gate_up": 3, "experts_down": 3}
FP8 = {"type": "float", "num_bits": 8}


def sparing(*modules):
    return {"quantization_config": {"quant_method": "fp8", "ignore": modules}}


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


def test_experts_are_grouped_gemms_even_with_fewer_rows_than_experts():
    found = shapes(MIXTURE | {"mlp_only_layers": [1]}, backward=True)
    up = "10x48x64:groups=16", "10x64x48:layout=NN:groups=16", "48x64x1:layout=TN:batch=10"
    assert [found[f"cublas:bf16:{gemm}"] for gemm in (*up, "5x16x64", "5x320x64")] == [2, 2, 2, 2, 1]


def test_the_list_of_a_mixture_reads_back_as_its_shapes():
    understood = read(json.dumps(MIXTURE | sparing()))
    assert read(to_csv(listing(understood.shapes))).shapes == understood.shapes


@pytest.mark.parametrize(
    ("modules", "spared"),
    [
        (["lm_head", "model.layers.0.mlp.gate", "re:.*mlp.gate$", "model.layers.1.input_layernorm", "visual.mlp"], {}),
        (["model.layers.*.self_attn"], {"qkv": 3, "attention_out": 3}),
        ([r"re:model\.layers\.\d+\.self_attn\.o_proj"], {"attention_out": 3}),
        (["language_model.model.layers.1.feed_forward"], {"experts_gate_up": 1, "experts_down": 1}),
        ([f"model.layers.{block}.self_attn.{x}_proj" for block in (0, 2, 11) for x in "qkv"], {"qkv": 2}),
        ([".down_proj"], {"experts_down": 3}),
    ],
)
def test_the_layers_that_a_checkpoint_spares_are_not_fp8(modules, spared):
    found = read(json.dumps(MIXTURE | sparing(*modules))).shapes
    assert {s.name: s.count for s in found if s.gemm.dtype != "fp8"} == spared | {"router": 3, "lm_head": 1}
    assert sum(shape.count for shape in found) == 16


@pytest.mark.parametrize(
    ("config", "module", "spared"),
    [
        (DEEPSEEK, "re:.*experts.*", EXPERTS | {"shared_gate_up": 3, "shared_down": 3}),
        (MIXTURE | {"model_type": "qwen2_moe"}, "re:.*experts.*", EXPERTS),
        (MIXTURE | {"model_type": "mixtral"}, "model.layers.*.block_sparse_moe.experts.*.w2", {"experts_down": 3}),
        (LLAMA, "model.language_model", {"qkv": 3, "attention_out": 3, "mlp_gate_up": 3, "mlp_down": 3}),
        (LLAMA, "re:.*language_model.*down_proj", {"mlp_down": 3}),
        (LLAMA | {"model_type": "gemma4"}, "model.language_model.per_layer_model_projection", {"per_layer_inputs": 1}),
    ],
)
def test_modules_are_spared_by_the_names_that_their_family_gives_them(config, module, spared):
    found = read(json.dumps(config | sparing(module))).shapes
    assert {
        s.name: s.count for s in found if s.gemm.dtype != "fp8" and s.name != "lm_head" and "router" not in s.name
    } == spared


def test_asking_for_fp8_keeps_an_fp8_checkpoints_scaling():
    config = MIXTURE | {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    assert shapes(config, dtype="fp8", cast=True) == shapes(config)


def test_llama_4_without_experts_is_dense():
    none = {"num_local_experts": 0, "num_experts_per_tok": 0, "interleave_moe_layer_step": 0, "moe_layers": []}
    assert shapes(LLAMA | none | {"model_type": "llama4_text", "head_dim": 8, "intermediate_size_mlp": 160}) == shapes(
        LLAMA
    )


def test_the_labels_of_a_nested_model_stand_in_the_outer_file():
    outer = {"model_type": "gemma3", "architectures": ["Gemma3ForSequenceClassification"], "num_labels": 7}
    assert "cublas:bf16:5x7x64" in shapes(outer | {"text_config": SIZES})


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"auto_map": {"AutoModel": "own.LlamaModel"}}, "not those of the code that its auto_map names"),
        ({"num_nextn_predict_layers": 1}, "multi-token prediction are left out"),
        ({"mtp_num_hidden_layers": 1}, "multi-token prediction are left out"),
    ],
)
def test_layers_that_may_be_missing_are_noted(keys, note):
    assert note in str(read(json.dumps(LLAMA | keys)).notes) and note not in str(read(json.dumps(LLAMA)).notes)


def test_a_kernel_without_a_bias_still_gets_every_layer():
    understood = read(json.dumps(GPT2)).on("wgmma")
    assert sum(shape.count for shape in understood.shapes) == 49 and "biases are left out" in understood.notes[0]


@pytest.mark.parametrize(
    ("quantization", "gemm"),
    [
        ({"quant_method": "fp8", "ignored_layers": ["lm_head"]}, "fp8:5x96x64:scaling=tensor"),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, "fp8:8x96x64:scaling=block"),
        ({"config_groups": {"all": {"weights": FP8, "input_activations": FP8}}}, "fp8:5x96x64:scaling=row"),
        ({"config_groups": {"weights only": {"weights": FP8}}}, "bf16:5x96x64"),
        ({"quant_method": "awq"}, "bf16:5x96x64"),
        ({"quant_method": "modelopt", "quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"}, "fp8:5x96x64:scaling=row"),
        ({"quant_method": "fp8", "dequantize": True}, "bf16:5x96x64"),
    ],
)
def test_the_blocks_are_fp8_where_the_file_says_so(quantization, gemm):
    config = LLAMA | {"quantization_config": quantization}
    assert shapes(LLAMA | {"compression_config": quantization}) == shapes(config)
    assert {f"cublas:{gemm}", "cublas:bf16:5x1001x64"} <= shapes(config).keys()
    assert "cublas:f16:5x96x64" in shapes(config, cast=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"num_local_experts": 8}, "it has experts, which llama has not"),
        ({"model_type": "mixtral"}, "without num_local_experts"),
        ({"model_type": "mixtral", "num_local_experts": 8}, "without num_experts_per_tok"),
        (MIXTURE | {"num_experts_per_tok": 17}, "num_experts_per_tok is 17, but it has 16"),
        (MIXTURE | {"num_experts": 4096}, "1024"),
        (MIXTURE | {"model_type": "deepseek_v3", "moe_layer_freq": 2}, "moe_layer_freq"),
        (MIXTURE | {"model_type": "qwen3_next", "layer_types": ["full_attention"]}, "layer_types are fewer"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"model_type": "t5"}, "'t5' is none of"),
        ({"architectures": ["LlamaForRewardModel"]}, "no class whose layers are known"),
        ({"hidden_size": 0}, "hidden_size"),
        ({"vocab_size": None}, "without vocab_size"),
        ({"text_config": ["llama"]}, "damaged .text_config"),
        (MIXTURE | {"num_experts_per_tok": None}, "without num_experts_per_tok"),
        (MIXTURE | {"quantization_config": {"quant_method": "fp8", "expert_dtype": "fp4"}}, "experts are fp4"),
        (sparing("speech_encoder.layers.0.self_attn"), "may or may not be of its language model"),
        (MIXTURE | {"model_type": "mixtral"} | sparing("re:.*w1"), "only a part of experts_gate_up"),
        (sparing("re:.*q_proj"), "only a part of qkv"),
        (sparing("re:(a+)+$"), "too intricate"),
        (MIXTURE | sparing("model.layers.0.mlp.experts.3"), "only some layers"),
        ({"model_type": "bert"} | sparing("encoder.layer.0"), "only some layers"),
        ({"quantization_config": {"quant_method": "fp8", "weight_block_size": [1, 32]}}, "blocks of 128×128"),
    ],
)
def test_what_cannot_be_given_exactly_is_refused(changes, cause):
    with pytest.raises(Refusal, match=cause):
        shapes(LLAMA | changes)
