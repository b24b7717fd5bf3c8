"""Packing, against MLIR's narrow-type emulation at work and against Arm's serializer."""

import math
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import outside
from tosa_mx import packing

LOWERING = """builtin.module(func.func(convert-vector-to-scf), convert-scf-to-cf, lower-affine,
  convert-vector-to-llvm, convert-to-llvm, reconcile-unrealized-casts)"""


def tool(name, text, *flags):
    return subprocess.check_output([outside.program(name), *flags], input=text, text=True)


def emulate(shape, body, containers):
    """Run `body` on a memref of fp4, `%m`, whose storage starts as `containers`; return what it prints.

    `@show` prints the containers. MLIR decides how many there are, and refuses our `@fill` if it differs.
    """
    narrow = f"memref<{'x'.join(map(str, shape))}xf4E2M1FN>"
    indices = "".join(f"%c{i} = arith.constant {i} : index\n" for i in range(max(shape)))
    program = f"""func.func private @fill(NARROW)
        func.func private @show(NARROW)
        func.func @main() {{
          %m = memref.alloc() : NARROW
          call @fill(%m) : (NARROW) -> ()
          {indices} {body}
          return
        }}""".replace("NARROW", narrow)
    bits, count = containers.itemsize * 8, containers.size
    options = f"arith-compute-bitwidth=1 memref-load-bitwidth={bits}"
    emulated = tool("mlir-opt-22", program, f"--test-emulate-narrow-int={options}")
    wide, vector = f"memref<{count}xi{bits}>", f"vector<{count}xi{bits}>"
    helpers = f"""func.func @fill(%m: {wide}) {{
          %0 = arith.constant 0 : index
          %v = arith.constant dense<{containers.tolist()}> : {vector}
          vector.store %v, %m[%0] : {wide}, {vector}
          return
        }}
        func.func @show(%m: {wide}) {{
          %0 = arith.constant 0 : index
          %v = vector.load %m[%0] : {wide}, {vector}
          vector.print %v : {vector}
          return
        }}"""
    joined = re.sub(r"func.func private @fill.*\n.*@show.*", helpers, emulated)
    library = next(
        Path(outside.program("mlir-runner-22")).resolve().parents[1].glob("lib/libmlir_c_runner_utils.*")
    )
    lowered = tool("mlir-opt-22", joined, f"--pass-pipeline={LOWERING}")
    printed = tool("mlir-runner-22", lowered, "--entry-point-result=void", f"--shared-libs={library}")
    return [[int(number) % 2**bits for number in re.findall(r"-?\d+", line)] for line in printed.splitlines()]


def place(flat_index, shape):
    return f"%m[{', '.join(f'%c{i}' for i in np.unravel_index(flat_index, shape))}]"


@pytest.mark.parametrize(
    ("shape", "container_bits", "size"),
    [((5,), 8, 3), ((5,), 32, 1), ((3, 8), 8, 12), ((3, 8), 32, 3), ((3, 5), 8, 8), ((3, 3, 3), 32, 4)],
)
def test_single_loads_and_stores_match_mlirs(shape, container_bits, size):
    random, count = np.random.default_rng(0), math.prod(shape)
    before = random.integers(0, 16, count)
    after = before ^ random.integers(1, 16, count)
    order = random.permutation(count).tolist()
    data = packing.pack(before.reshape(shape), 4, container_bits)
    assert data.size == size
    body = "".join(
        f"""%old{i} = memref.load {place(i, shape)} : NARROW
        %bits{i} = arith.bitcast %old{i} : f4E2M1FN to i4
        %code{i} = arith.extui %bits{i} : i4 to i32
        vector.print %code{i} : i32
        %new{i} = arith.constant {after[i]:#x} : f4E2M1FN
        memref.store %new{i}, {place(i, shape)} : NARROW
        call @show(%m) : (NARROW) -> ()
        """
        for i in order
    )
    printed = emulate(shape, body, data)
    for i, loaded, stored in zip(order, printed[::2], printed[1::2], strict=True):
        assert loaded == [before[i]] == [packing.load(data, 4, i)]
        packing.store(data, 4, i, after[i])
        assert data.tolist() == stored
    assert packing.pack(after, 4, container_bits).tolist() == printed[-1]
    assert packing.unpack(np.array(printed[-1], data.dtype), 4, count).tolist() == after.tolist()


@pytest.mark.parametrize("container_bits", [8, 32])
def test_a_vector_store_in_mlir_leaves_a_packed_row(container_bits):
    codes = np.zeros((3, 8), np.uint8)
    blank = packing.pack(codes, 4, container_bits)
    codes[1] = [0x2, 0xF, 0x1, 0x0, 0x8, 0x7, 0xA, 0x5]
    body = """%row = arith.constant dense<[1.0, -6.0, 0.5, 0.0, -0.0, 6.0, -1.0, 3.0]> : vector<8xf4E2M1FN>
        vector.store %row, %m[%c1, %c0] : NARROW, vector<8xf4E2M1FN>
        call @show(%m) : (NARROW) -> ()"""
    assert emulate(codes.shape, body, blank) == [packing.pack(codes, 4, container_bits).tolist()]


@pytest.mark.parametrize(
    ("arm_name", "dtype", "bits"),
    [
        ("FP4E2M1", ml_dtypes.float4_e2m1fn, 4),
        ("FP6E2M3", ml_dtypes.float6_e2m3fn, 6),
        ("FP6E3M2", ml_dtypes.float6_e3m2fn, 6),
    ],
)
def test_the_stream_matches_arms_serializer(arm_name, dtype, bits):
    arm = outside.library("tosa_tools.tosa_serializer")
    random = np.random.default_rng(0)
    for count in [*range(1, 10), 1001]:
        codes = random.integers(0, 1 << bits, count, np.uint8)
        stream = bytes(
            arm.TosaSerializer.convertDataToUint8Vec(getattr(arm.DType, arm_name), codes.view(dtype))
        )
        assert packing.pack(codes, bits).tobytes() == stream
        assert packing.unpack(stream, bits, count).tolist() == codes.tolist()
        assert [packing.load(stream, bits, i) for i in range(count)] == codes.tolist()


@st.composite
def widths_and_codes(draw):
    bits = draw(st.integers(1, 8))
    return bits, draw(st.lists(st.integers(0, 2**bits - 1), min_size=1, max_size=70))


@given(widths_and_codes(), st.sampled_from([8, 32]))
def test_packing_then_unpacking_keeps_the_codes(drawn, container_bits):
    bits, codes = drawn
    data = packing.pack(codes, bits, container_bits)
    assert packing.unpack(data, bits, len(codes)).tolist() == codes
    as_one_number = sum(code << i * bits for i, code in enumerate(codes))
    assert sum(word << i * container_bits for i, word in enumerate(data.tolist())) == as_one_number


@given(widths_and_codes(), st.sampled_from([8, 32]), st.data())
def test_a_store_leaves_its_neighbours_alone(drawn, container_bits, draws):
    bits, codes = drawn
    data = packing.pack(codes, bits, container_bits)
    index = draws.draw(st.integers(0, len(codes) - 1))
    codes[index] = draws.draw(st.integers(0, 2**bits - 1))
    packing.store(data, bits, index, codes[index])
    assert [packing.load(data, bits, i) for i in range(len(codes))] == codes
    assert data.tolist() == packing.pack(codes, bits, container_bits).tolist()
