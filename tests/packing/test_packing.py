"""The packed layout, against one big Python integer."""

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from tosa_mx import packing
from tosa_mx.packing import load, pack, packed_size, store, unpack


def stream_of(codes, bits):
    return sum(int(code) << index * bits for index, code in enumerate(codes))


def as_integer(containers):
    return stream_of(containers, containers.itemsize * 8)


def test_the_first_element_is_in_the_low_bits():
    assert pack([0x2, 0xF], 4).tolist() == [0xF2]
    assert pack(np.array([1, -6, 0.125, 7.5], ml_dtypes.float6_e2m3fn), 6).tobytes().hex() == "081f7c"
    assert unpack(b"\xf2\x01", 4, 4).tolist() == [0x2, 0xF, 0x1, 0x0]


@pytest.mark.parametrize(
    ("shape", "container_bits", "size"),
    [(5, 8, 3), ((3, 8), 8, 12), ((3, 8), 32, 3), ((3, 3), 8, 5), (0, 32, 0)],
)
def test_rows_are_not_padded(shape, container_bits, size):
    codes = np.ones(shape, np.uint8)
    assert pack(codes, 4, container_bits).shape == (size,) == (packed_size(codes.size, 4, container_bits),)


@pytest.mark.parametrize("container_bits", [8, 32])
@pytest.mark.parametrize("bits", range(1, 9))
def test_every_width_and_length(bits, container_bits, monkeypatch):
    monkeypatch.setattr(packing, "CHUNK_ELEMENTS", 2)
    for count in range(35):
        codes = np.random.default_rng(count).integers(0, 1 << bits, count)
        packed = pack(codes, bits, container_bits)
        assert packed.dtype == f"u{container_bits // 8}"
        assert as_integer(packed) == stream_of(codes, bits)
        assert unpack(packed, bits, count).tolist() == codes.tolist()
        assert [load(packed, bits, index) for index in range(count)] == codes.tolist()


@pytest.mark.parametrize("dtype", ["u1", "i1", "u4", "i4", ">u4"])
@pytest.mark.parametrize("bits", [4, 6])
def test_a_store_leaves_its_neighbours_alone(bits, dtype):
    codes = np.random.default_rng(0).integers(0, 1 << bits, 32)
    packed = pack(codes, bits, np.dtype(dtype).itemsize * 8).astype(dtype)
    for index in range(len(codes)):
        codes[index] ^= (1 << bits) - 1
        store(packed, bits, index, codes[index])
        assert unpack(packed, bits, len(codes)).tolist() == codes.tolist()


def test_a_store_reaches_the_callers_memory():
    buffer, strided = bytearray(2), np.zeros((2, 2), np.uint8)
    store(buffer, 4, 3, 0xA)
    store(strided.T, 4, 2, 0xB)
    assert (buffer.hex(), strided.tolist()) == ("00a0", [[0, 0], [0xB, 0]])


def test_codes_are_taken_in_row_major_order_whatever_their_strides():
    assert pack(np.array([[1, 3], [2, 4]]).T, 4).tolist() == [0x21, 0x43]


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        (pack, ([1, 16], 4), "code 16 at flat index 1 does not fit in 4"),
        (pack, ([-1], 4), "code -1 at flat index 0"),
        (pack, ([1.0], 4), "must be integers, not float64"),
        (pack, (np.ones(2, ml_dtypes.float6_e2m3fn), 4), "not float6_e2m3fn"),
        (pack, ([1], 0), "from 1 to 8"),
        (pack, ([1], 4.0), "bits must be an integer"),
        (pack, ([1], 4, 16), "8 or 32"),
        (unpack, (b"\0\0", 4, 5), "5 codes of 4 bits take 3 bytes, but there are 2"),
        (unpack, (b"\0", 4, 10**15), "but there are 1"),
        (unpack, (b"\0", 4, -1), "count must be an integer, 0 or more"),
        (unpack, (b"\0", 4, True), "count must be an integer, 0 or more"),
        (unpack, (np.zeros(2), 4, 1), "not float64"),
        (unpack, ([256], 4, 1), "does not fit"),
        (load, (b"\0", 6, 1), "index 1 is past the end"),
        (load, (b"\0", 4, -1), "index must be"),
        (store, (b"\0", 4, 0, 1), "write to"),
        (store, ([0], 4, 0, 1), "write to"),
        (store, (bytearray(1), 4, 0, 16), "does not fit"),
        (store, (bytearray(1), 4, 0, [1, 2]), "one code"),
    ],
)
def test_bad_calls(call, arguments, message):
    with pytest.raises(tosa_mx.Error, match=message):
        call(*arguments)
