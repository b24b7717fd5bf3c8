"""The NVVM conversions, against CUDA's host functions, ml_dtypes and MLIR's verifier."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support import outside
from tosa_mx import nvvm

DESTINATIONS = {
    "f4E2M1FN": (ml_dtypes.float4_e2m1fn, "__nv_cvt_float2_to_fp4x2(pair, __NV_E2M1, cudaRoundNearest)"),
    "f6E2M3FN": (ml_dtypes.float6_e2m3fn, "__nv_cvt_float2_to_fp6x2(pair, __NV_E2M3, cudaRoundNearest)"),
    "f6E3M2FN": (ml_dtypes.float6_e3m2fn, "__nv_cvt_float2_to_fp6x2(pair, __NV_E3M2, cudaRoundNearest)"),
    "f8E4M3FN": (ml_dtypes.float8_e4m3fn, "__nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3)"),
    "f8E5M2": (ml_dtypes.float8_e5m2, "__nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E5M2)"),
}


def convert(a, b, to, relu=False):
    if to == "f4E2M1FN":
        return nvvm.convert_f32x2_to_f4x2(a, b, relu=relu)
    return getattr(nvvm, f"convert_f32x2_to_{to[:2]}x2")(a, b, to, relu=relu)


@pytest.fixture(scope="module")
def operands():
    """Every bf16 value, which includes every tie, with its two f32 neighbours; and random patterns."""
    random = np.random.default_rng(0)
    coarse = np.arange(1 << 16, dtype=np.uint32) << 16
    bits = np.concatenate([coarse - 1, coarse, coarse + 1, random.integers(0, 1 << 32, 1 << 16, np.uint32)])
    return bits.view(np.float32), random.permutation(bits).view(np.float32)


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    """NVIDIA's headers, built for the CPU. They are proprietary, so CI need not have them."""
    headers = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
    if not (headers / "cuda_fp4.h").exists() or not shutil.which("g++"):
        pytest.skip("g++ and the headers of CUDA 12.8 or later are not installed")
    source = "#include <cuda_fp4.h>\n#include <cuda_fp6.h>\n#include <cuda_fp8.h>\n"
    for name, (_, call) in DESTINATIONS.items():
        # A float2 is in memory order, so `a` is its second member.
        source += f"""extern "C" void {name}(float *a, float *b, unsigned short *out, long count) {{
            for (long i = 0; i < count; i++) {{ float2 pair = {{b[i], a[i]}}; out[i] = {call}; }} }}\n"""
    library = tmp_path_factory.mktemp("cuda") / "host.so"
    command = ["g++", "-O1", "-shared", "-fPIC", f"-I{headers}", "-xc++", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    return ctypes.CDLL(str(library))


@pytest.mark.parametrize("to", DESTINATIONS)
def test_every_bit_matches_cudas_host_functions(cuda, operands, to):
    a, b = operands
    expected = np.empty(a.shape, np.uint16)
    cuda[to](a.ctypes, b.ctypes, expected.ctypes, ctypes.c_long(a.size))
    np.testing.assert_array_equal(convert(a, b, to), expected)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("to", DESTINATIONS)
def test_numbers_match_ml_dtypes_after_clamping(operands, to, relu):
    dtype = DESTINATIONS[to][0]
    largest = float(ml_dtypes.finfo(dtype).max)
    numbers = ~np.isnan(operands[0]) & ~np.isnan(operands[1])
    a, b = (values[numbers] for values in operands)

    def codes(values):
        if relu:
            values = np.where(values > 0, values, np.float32(0))
        return np.clip(values, -largest, largest).astype(dtype).view(np.uint8).astype(np.uint16)

    result = convert(a, b, to, relu)
    assert result.dtype == (np.uint8 if to == "f4E2M1FN" else np.uint16)
    np.testing.assert_array_equal(result, codes(a) << 4 * result.itemsize | codes(b))


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    ("to", "word"),
    [
        ("f4E2M1FN", 0x77),
        ("f6E2M3FN", 0x1F1F),
        ("f6E3M2FN", 0x1F1F),
        ("f8E4M3FN", 0x7F7F),
        ("f8E5M2", 0x7F7F),
    ],
)
def test_nan_of_either_sign_gives_the_highest_positive_code(to, word, relu):
    assert convert(np.nan, -np.nan, to, relu) == word


def test_a_is_high_which_is_the_opposite_of_memory_order():
    assert nvvm.convert_f32x2_to_f4x2(1, -6) == 0x2F
    assert nvvm.convert_f32x2_to_f6x2(1, -6, "f6E2M3FN") == 0x083C
    assert bytes(tosa_mx.packing.pack([0x2, 0xF], 4)) == b"\xf2"


def test_operands_broadcast_and_may_be_narrower_than_f32():
    a = np.array([[1], [2]], ml_dtypes.bfloat16)
    b = np.array([0.5, -6], ">f2")
    assert nvvm.convert_f32x2_to_f4x2(a, b).tolist() == [[0x21, 0x2F], [0x41, 0x4F]]
    assert nvvm.convert_f32x2_to_f8x2([], [], ml_dtypes.float8_e5m2).shape == (0,)


@pytest.mark.parametrize(("wide", "word"), [(0.25 + 2**-40, 0x00), (1e300, 0x70), (2**62 + 1, 0x70)])
def test_a_wider_operand_is_rounded_to_f32_first_with_a_warning(wide, word):
    with pytest.warns(tosa_mx.RoundingWarning, match="a was rounded") as caught:
        assert nvvm.convert_f32x2_to_f4x2(wide, 0) == word
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [([1, 2], [1, 2, 3], "do not broadcast"), ("1", 0, "a must hold real"), (0, 1j, "b must hold real")],
)
def test_unfit_operands_are_refused(a, b, message):
    with pytest.raises(tosa_mx.Error, match=message):
        nvvm.convert_f32x2_to_f4x2(a, b)


@pytest.mark.parametrize("pair", ["f6x2", "f8x2"])
def test_the_destinations_are_those_that_mlir_accepts(pair):
    names = [*DESTINATIONS, "f8E8M0FNU", "f8E4M3", "f16", "i8"]
    modes = "{rnd = #nvvm.fp_rnd_mode<rn>, sat = #nvvm.sat_mode<satfinite>}" if pair == "f8x2" else ""
    text = "\n// -----\n".join(
        f"""func.func @to_{name}(%a: f32) {{
              %0 = nvvm.convert.f32x2.to.{pair} %a, %a {modes} : i16 ({name})
              return }}"""
        for name in names
    )
    command = [outside.program("mlir-opt-22"), "--split-input-file"]
    accepted = subprocess.run(command, input=text, capture_output=True, text=True).stdout
    assert accepted.count("func.func") == 2
    function = getattr(nvvm, f"convert_f32x2_to_{pair}")
    for name in names:
        if f"@to_{name}(" in accepted:
            assert function(0, 0, name) == 0
        else:
            with pytest.raises(tosa_mx.Error, match=f"{pair} holds .* not {name}"):
                function(0, 0, name)


@pytest.mark.parametrize("dtype", [np.uint32, np.int32])
def test_the_bits_of_a_register_are_not_taken_for_a_number(dtype):
    with pytest.raises(tosa_mx.Error, match=r"could be f32 codes or numbers; .* b\.view\(np\.float32\)"):
        nvvm.convert_f32x2_to_f4x2(0.0, np.float32([1]).view(dtype))
    assert nvvm.convert_f32x2_to_f4x2(np.int32(1), np.int32(-6)) == 0x2F


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("to", ["f8E4M3FN", "f8E5M2"])
def test_an_h100_agrees_at_both_ends_of_every_run_of_equal_results(to, relu):
    """The recording has the first f32 pattern and the result of each run, over all 2^32 patterns."""
    with np.load(Path(__file__).with_name("recorded_on_h100.npz")) as recording:
        first, codes = (recording[f"{to}{'_relu' * relu}_{part}"] for part in ("first", "code"))
    last = np.roll(first, -1) - np.uint32(1)
    words = convert(first.view(np.float32), last.view(np.float32), to, relu)
    np.testing.assert_array_equal(words, codes.astype(np.uint16) * 0x101)
