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
    ],
)
def test_a_presets_weights_add_up_to_its_models_size(preset, billions, tied):
    forward = presets.read(PresetSource(preset=preset)).shapes
    weights = [shape.count * shape.gemm.n * shape.gemm.k for shape in forward]
    assert (sum(weights) + (0 if tied else weights[-1])) / 1e9 == pytest.approx(billions, rel=0.01)
    both = presets.read(PresetSource(preset=preset, backward=True)).shapes
    assert sum(shape.count * shape.gemm.flop for shape in both) == 3 * 2 * 8192 * sum(weights)
