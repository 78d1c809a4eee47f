import pytest

from gemmscope.program.read import presets
from gemmscope.program.shapes.spec import PresetSource


@pytest.mark.parametrize(
    ("preset", "billions", "tied"),
    [
        ("gpt2", 0.124, True),
        ("bert-base", 0.109, True),
        ("llama2-7b", 6.74, False),
        ("llama3-8b", 8.03, False),
        ("llama3-70b", 70.6, False),
        ("qwen2.5-7b", 7.62, False),
        ("qwen3-30b-a3b", 30.5, False),
        ("deepseek-v3", 671, False),
    ],
)
def test_a_presets_weights_add_up_to_its_models_size(preset, billions, tied):
    forward = presets.read(PresetSource(preset=preset)).shapes
    weights = [shape.count * shape.gemm.n * shape.gemm.k * (shape.gemm.groups or 1) for shape in forward]
    assert (sum(weights) + (0 if tied else weights[-1])) / 1e9 == pytest.approx(billions, rel=0.01)
    both = presets.read(PresetSource(preset=preset, backward=True)).shapes
    assert sum(shape.count * shape.gemm.flop for shape in both) == 3 * sum(s.count * s.gemm.flop for s in forward)


@pytest.mark.parametrize(("preset", "billions"), [("llama3-8b", 7.5), ("qwen3-30b-a3b", 3.04), ("deepseek-v3", 36.6)])
def test_a_token_passes_the_active_weights_but_for_the_embedding(preset, billions):
    shapes = presets.read(PresetSource(preset=preset, tokens=1)).shapes
    assert sum(shape.count * shape.gemm.flop for shape in shapes) / 2e9 == pytest.approx(billions, rel=0.01)


def test_in_fp8_a_preset_is_like_its_checkpoint():
    gemms = {
        shape.name: str(shape.gemm) for shape in presets.read(PresetSource(preset="deepseek-v3", dtype="fp8")).shapes
    }
    assert gemms["experts_down"] == "cublas:fp8:65536x7168x2048:groups=256:loop=yes:scaling=block"
    assert (gemms["router"], gemms["lm_head"]) == ("cublas:f32:8192x256x7168", "cublas:bf16:8192x129280x7168")
