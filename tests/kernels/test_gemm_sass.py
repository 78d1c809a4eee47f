"""Our GEMM kernels compile for every architecture that they claim, into the instructions that they are for."""

import dataclasses
import io
import itertools
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from gemmscope.core.gemm import Gemm
from gemmscope.core.registry import KERNELS, OWN_KERNELS, why_unavailable
from gemmscope.gpu import sass
from gemmscope.library.plan import plan
from gemmscope.library.variants import grouped_variants, variants

pytestmark = [pytest.mark.toolkit, pytest.mark.slow]

HOPPER = (9, 0)
OTHER_GPUS = [(7, 0), (7, 5), (8, 0), (8, 6), (8, 9), (10, 0), (12, 0)]
LAYOUTS = ["NT", "NN", "TN", "TT"]
OWN = [(kernel, dtype) for kernel in OWN_KERNELS for dtype in KERNELS[kernel].oldest if dtype != "fp8"]


def known(capabilities):
    """CUDA 13 has dropped 7.0."""
    from cuda.bindings import nvrtc

    return [gpu for gpu in capabilities if 10 * gpu[0] + gpu[1] in nvrtc.nvrtcGetSupportedArchs()[1]]


def build(source, defines, capability):
    from gemmscope.gpu.compiler import architecture, compile_source

    return compile_source(source, defines, architecture(capability))


def instructions(cubin):
    from gemmscope.gpu.disassembler import disassemble

    return sass.instructions(disassemble(cubin))


def instructions_of_each(kernels, capability):
    """Of each (name, cubin). nvdisasm takes half a second to start, so it gets their code as one raw file."""
    from cuda.pathfinder import find_nvidia_binary_utility
    from elftools.elf.elffile import ELFFile

    from gemmscope.gpu.compiler import architecture

    texts = [ELFFile(io.BytesIO(cubin)).get_section_by_name(f".text.{name}").data() for name, cubin in kernels]
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(texts))
        file.flush()
        target = architecture(capability).replace("sm_", "SM")
        listing = subprocess.check_output([find_nvidia_binary_utility("nvdisasm"), "-b", target, file.name], text=True)
    code, edges = sass.instructions(listing), itertools.accumulate(map(len, texts), initial=0)
    return [[line for line in code if start <= line.address < end] for start, end in itertools.pairwise(edges)]


def assert_fit_for_its_job(variant, code, capability):
    mnemonics = {instruction.mnemonic for instruction in code}
    tensor = {instruction.mnemonic for instruction in code if instruction.is_tensor}
    if variant.kernel in ("naive", "simt"):
        assert not tensor
        assert ("DFMA" if variant.dtype == "f64" else "FFMA") in mnemonics
    elif variant.tma and variant.dtype == "f64":
        assert tensor == {"DMMA"}
        assert "UTMALDG" in mnemonics
    elif variant.tma:
        assert tensor == {"QGMMA" if variant.dtype == "fp8" else "HGMMA"}
        assert "UTMALDG" in mnemonics
        assert ("UTMASTG" in mnemonics) == variant.c_aligned
        # When the compiler cannot prove that wgmma may run ahead, it waits after every single one.
        waits = sum(instruction.opcode == "WARPGROUP.DEPBAR.LE" for instruction in code)
        # hybrid's high x high has only two to a K tile.
        assert (3 if variant.kernel == "hybrid" else 4) * waits <= sum(instruction.is_tensor for instruction in code)
    else:
        assert tensor == {"DMMA" if variant.dtype == "f64" else "HMMA"}
        assert ("LDGSTS" in mnemonics) == (capability >= (8, 0))
    if capability == HOPPER:
        in_loop = {instruction.mnemonic for instruction in sass.inner_loop(code)}
        assert not in_loop & {"LDL", "STL"}, f"{variant.entry} spills registers in layout {variant.layout}"


def assert_all_fit(builds, capability):
    """Each build is a variant, and whether it has in-kernel timestamps."""

    def compiled(variant, timestamps):
        return variant.entry, build(variant.source, variant.defines(timestamps), capability)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        kernels = list(pool.map(compiled, *zip(*builds, strict=True)))
    assert all(name.encode() in cubin for name, cubin in kernels)
    if capability == (7, 0):
        return  # The disassembler has dropped it.
    for (variant, _), code in zip(builds, instructions_of_each(kernels, capability), strict=True):
        assert_fit_for_its_job(variant, code, capability)


@pytest.mark.parametrize(("kernel", "dtype"), OWN)
def test_hopper(kernel, dtype):
    # f16 and bf16 differ in one instruction, so they share the layouts and the smaller tilings between them.
    layouts = {"f16": LAYOUTS[:2], "bf16": LAYOUTS[2:]}.get(dtype, LAYOUTS)
    builds = []
    for layout in layouts:
        largest = variants(kernel, dtype, layout, HOPPER)[0]
        aligned = kernel == "wgmma" and layout[1] == "T"
        builds.append((dataclasses.replace(largest, c_aligned=aligned), layout == "TT"))
    if dtype != "f16":
        smaller = variants(kernel, dtype, "NT", HOPPER)[1:]
        builds += [(variant, False) for variant in smaller[:: 1 + len(smaller) // 4]]
        for cut in ("split", "stream"):
            offering = [variant for variant in smaller if cut in variant.tiling.cuts and kernel != "hybrid"]
            builds += [(dataclasses.replace(variant, **{f"{cut}_k": True}), False) for variant in offering[:1]]
        grouped = grouped_variants(kernel, dtype, "NT", HOPPER) if kernel == "wgmma" else []
        # Those with the fewest registers to spare, and one for decode.
        chosen = (variant for variant in grouped if variant.tiling.m > 64 and variant.tiling.n == 256)
        builds += [(dataclasses.replace(variant, c_aligned=True), False) for variant in (*chosen, *grouped[-1:])]
        if "slim" in KERNELS[kernel].keys:
            builds.append((*variants(kernel, dtype, "NT", HOPPER, slim=True), True))
    assert_all_fit(builds, HOPPER)


def test_the_highest_tiles():
    """Two slabs of accumulators leave the fewest registers to spare."""
    widest = next(variant for variant in variants("wgmma", "bf16", "NT", HOPPER) if variant.tiling.m == 256)
    assert_all_fit([(dataclasses.replace(widest, c_aligned=aligned), False) for aligned in (True, False)], HOPPER)


@pytest.mark.parametrize("layout", ["NT", "TN"])
def test_f64_releases_a_stage_in_the_next_turn_of_its_loop(layout):
    """At the end of its own turn, the release could overtake the last loads and let TMA overwrite what they read."""
    fitting = [variant for variant in variants("mma", "f64", layout, HOPPER) if variant.tma]
    for variant in (dataclasses.replace(fitting[0], stream_k=True), fitting[-1]):
        code = instructions(build(variant.source, variant.defines(), HOPPER))
        assert_fit_for_its_job(variant, code, HOPPER)
        loop = [instruction.opcode for instruction in sass.inner_loop(code) if instruction.mnemonic == "SYNCS"]
        assert "ARRIVE" in loop[0] and not any("ARRIVE" in opcode for opcode in loop[1:])


def test_fp8():
    """The widest tile has the fewest registers to spare."""
    calls = ("8192:scaling=block", "8192x8191x8192:scaling=row", "16x512x65536:out=f32", "8192:groups=8:scaling=block")
    builds = [plan(Gemm.parse(f"wgmma:fp8:{call}"), 132, HOPPER).variant for call in calls]
    assert builds[0].tiling.n == 256
    assert_all_fit([(variant, variant.split_k) for variant in builds], HOPPER)


@pytest.mark.parametrize("capability", OTHER_GPUS, ids=str)
def test_other_gpus(capability):
    """Layouts and tilings take turns from GPU to GPU, which keeps the number of compilations down."""
    if not known([capability]):
        pytest.skip("CUDA 13 has dropped this GPU")
    builds = []
    for kernel, dtype in (family for family in OWN if not KERNELS[family[0]].only_on):
        able = [gpu for gpu in known(OTHER_GPUS) if not why_unavailable(kernel, dtype, gpu)]
        assert len(able) >= 5
        if capability in able:
            turn = able.index(capability)
            fitting = variants(kernel, dtype, LAYOUTS[turn % 4], capability)
            builds.append((fitting[-1 - turn % len(fitting)], False))
    assert_all_fit(builds, capability)


def test_hybrids_fallbacks_and_its_builds_for_small_products():
    """The second has unaligned rows in both inputs."""
    plans = [plan(Gemm.parse(f"hybrid:f32:{size}"), 132, HOPPER) for size in ("4096", "767x768x12608:layout=TN", "512")]
    assert_all_fit([(variant, False) for variant in (plans[-1].variant, *(p.fallback.variant for p in plans))], HOPPER)


def test_helpers():
    for card in known([*OTHER_GPUS, HOPPER]):
        assert b"repack" in build("repack.cu", {}, card)
        assert card < (8, 0) or b"split_f32" in build("split_f32.cu", {}, card)
        for dtype in ("f16", "f64", "bf16" if card >= (8, 0) else "f32"):
            assert b"sum_splits" in build("sum_splits.cu", {"ELEMENT": dtype}, card)


def test_repack_moves_whole_vectors():
    accesses = [
        instruction
        for instruction in instructions(build("repack.cu", {}, HOPPER))
        if instruction.mnemonic in ("LDG", "STG")
    ]
    by_bytes = [instruction for instruction in accesses if ".128" not in instruction.opcode]
    # Only the operand's two ends are read by bytes, one vector at a time.
    assert len(accesses) > len(by_bytes) == 16
    assert all(instruction.opcode.startswith(("LDG.E.U8", "LDG.E.S8")) for instruction in by_bytes)


@pytest.mark.parametrize(
    ("kernel", "dtype", "bits"), [("wmma", "f16", 64), ("mma", "f16", 128), ("mma", "tf32", 64), ("mma", "f64", 128)]
)
def test_neighbouring_accumulators_leave_in_one_store(kernel, dtype, bits):
    variant = variants(kernel, dtype, "NT", HOPPER)[0]
    code = instructions(build(variant.source, variant.defines(), HOPPER))
    assert f"STG.E.{bits}.STRONG.SM" in {instruction.opcode for instruction in code}
