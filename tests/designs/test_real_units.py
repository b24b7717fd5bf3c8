"""Declared designs give the bits of real GPUs, and of MMA-Sim's models of them."""

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support.dot_units import TYPES, mma_sim
from support.outside import ROOT, library, reference_data
from support.recordings import DESIGNS, SLICE, recorded_products, same_bits

FP8_PAIRS = [("f8E4M3FN", "f8E4M3FN"), ("f8E4M3FN", "f8E5M2"), ("f8E5M2", "f8E5M2")]


def count_reproduced(path):
    count = 0
    for kernel, a, b, recorded in recorded_products(path):
        assert same_bits(recorded, DESIGNS[kernel].matmul_t(a, b)).all(), (kernel, a.shape)
        count += recorded.size
    return count


def test_a_slice_of_each_h100_recording():
    assert count_reproduced(SLICE) == 6 * 6 * 16


@pytest.mark.slow
def test_every_h100_recording():
    assert sum(map(count_reproduced, reference_data("silicon/h100").glob("*.*.*.npz"))) > 500_000


def test_the_example_and_the_preset_give_the_fp8_and_fp4_kernels():
    example, hopper = tosa_mx.Design(ROOT / "examples/designs/h100_fp8.toml"), tosa_mx.Design("hopper")
    for kernel, a, b, recorded in recorded_products(SLICE):
        if kernel == "fp8_promote":
            assert same_bits(recorded, example.matmul_t(a, b)).all()
        elif a.value_type == "f4E2M1FN":
            assert same_bits(recorded, hopper.matmul_t(a, b)).all()


def test_the_exact_sum_is_not_what_a_tensor_core_gives():
    _, a, b, recorded = next(each for each in recorded_products(SLICE) if each[0] == "fp8_promote")
    assert same_bits(recorded, tosa_mx.Design().matmul_t(a, b)).mean() < 0.2


@pytest.mark.parametrize("value_type", ["f8E4M3FN", "f8E5M2"])
def test_ada_with_its_addend(value_type):
    recording = np.load(reference_data(f"silicon/ada/{value_type}.npz"))
    a, b = (recording[side][:, None].view(TYPES[value_type]) for side in "ab")
    results = tosa_mx.Design("ada").matmul_t(a, b, recording["c"][:, None, None])
    assert same_bits(recording["d"], results.ravel()).all()


def random_codes(random, value_type, shape):
    """Return finite codes. Some rows are dense, and others have many zeros or only small numbers."""
    codes = random.integers(0, 1 << int(value_type[1]), shape, np.uint8)
    codes[~np.isfinite(codes.view(TYPES[value_type]).astype(float))] = 1
    codes[random.random(shape) < random.choice([0, 0.5, 0.95], (*shape[:-1], 1))] = 0
    codes[..., ::4, :] &= 0x8F
    return codes


def addends(random, shape):
    return np.ldexp(random.normal(size=shape), random.integers(-40, 30, shape)).astype(np.float32)


@pytest.mark.parametrize("types", FP8_PAIRS)
@pytest.mark.parametrize("preset", ["hopper-wgmma", "ada", "cdna3"])
def test_an_instruction_without_scales_equals_mma_sim(preset, types):
    torch, random = library("torch"), np.random.default_rng(0)
    a, b = (random_codes(random, each, (1, 48, 96)) for each in types)
    c, ptx, factor = addends(random, (1, 48, 48)), ".".join(each[2:6].lower() for each in types), 1
    if preset == "cdna3":  # Its types have a bias that is one higher, and keep their NaN in place of -0.
        names = "_".join("fp8" if each == "f8E4M3FN" else "bf8" for each in types)
        instruction, factor = library("mmasim.amd.sim").MFMA("CDNA3", f"f32_16x16x32_{names}"), 4
        a[a == 0x80], b[b == 0x80] = 0, 0
    elif preset == "ada":
        instruction = library("mmasim.nv_ptx.sim").MMA("Ada Lovelace", f"m16n8k32.f32.{ptx}.f32")
    else:
        instruction = library("mmasim.nv_ptx.sim").WGMMA("Hopper", f"m64n8k32.f32.{ptx}")
    left, right = (
        torch.from_numpy(a[0]).view(instruction.a_type),
        torch.from_numpy(b[0]).view(instruction.b_type),
    )
    theirs = instruction(left, right.T, torch.from_numpy(c[0] / factor)).numpy() * factor
    ours = tosa_mx.Design(preset).matmul_t(a.view(TYPES[types[0]]), b.view(TYPES[types[1]]), c)
    assert same_bits(theirs, ours[0]).all()


@pytest.mark.parametrize(
    "types", [*FP8_PAIRS, ("f6E2M3FN", "f4E2M1FN"), ("f6E3M2FN", "f8E5M2"), ("f4E2M1FN",) * 2]
)
def test_blackwell_equals_mma_sim(types):
    random = np.random.default_rng(0)
    middles = random.choice([20, 55, 127, 190], (1, 32, 1))
    a, b = (
        tosa_mx.BlockScaled(
            random_codes(random, each, (1, 32, 160)),
            np.uint8(middles + random.integers(-12, 12, (1, 32, 5))),
            each,
        )
        for each in types
    )
    theirs = mma_sim(a, b, packed=set(types) == {"f4E2M1FN"})
    assert same_bits(theirs, tosa_mx.Design("blackwell").matmul_t(a, b)).all()


def fixed_point_block(a, b):
    """Sum one block as a 40-bit register with 16 fraction bits does, in Python integers."""
    total, limit = 0, 1 << 39
    for x, y in zip(a.tolist(), b.tolist(), strict=True):
        total = min(max(total + min(max(round(x * y * 65536), -limit), limit - 1), -limit), limit - 1)
    return total / 65536


def test_a_fixed_point_register():
    random = np.random.default_rng(0)
    codes = [random_codes(random, "f8E5M2", (1, 24, 32)) for _ in "ab"]
    a, b = (tosa_mx.BlockScaled(each, np.full((1, 24, 1), 130, np.uint8), "f8E5M2") for each in codes)
    left, right = (each[0].view(ml_dtypes.float8_e5m2).astype(float) for each in codes)
    expected = np.float32([[fixed_point_block(x, y) * 64 for y in right] for x in left])
    design = tosa_mx.Design(ROOT / "examples/designs/fixed_point.toml")
    assert same_bits(expected, design.matmul_t(a, b)[0]).all()
