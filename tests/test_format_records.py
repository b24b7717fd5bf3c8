"""A new block format is one record: nothing else in the package has to hear of it."""

from dataclasses import replace

import numpy as np
import pytest

from support import oracle
from support.outside import library
from tosa_mx.formats import BF16, F4E2M1FN, F8E4M3FN, F8E8M0FNU, F16, F32, MX, BlockFormat, IntFormat
from tosa_mx.numerics.casts import cast
from tosa_mx.numerics.tensor import Tensor
from tosa_mx.support.errors import UnsupportedError, UsageError
from tosa_mx.tensor_files import Wanted, container_named, read_npz, write_npz

MXINT4 = IntFormat("mxint4", 4, "uint8", None, fraction_bits=2)
RECORDS = [
    BlockFormat(value, F8E8M0FNU, size)
    for value, size in [(F4E2M1FN, 16), (F8E4M3FN, 16), (MXINT4, 32), (MXINT4, 16)]
]

pytestmark = pytest.mark.parametrize("block", RECORDS, ids=lambda block: f"{block.value}x{block.size}")


def numbers(block):
    """Rows of three blocks, each with a magnitude of its own. Sixteenths make many ties."""
    random = np.random.default_rng(0)
    peaks = random.integers(16, 33, (24, 1))
    blocks = (
        random.integers(-peaks, peaks + 1, (24, block.size)) / 16 * 2.0 ** random.integers(-20, 20, (24, 1))
    )
    blocks[0], blocks[1, 3], blocks[2, 5] = 0, np.nan, -np.inf
    blocks[3] *= 2.0**-125 / np.abs(blocks[3]).max()
    return blocks.astype(np.float32).reshape(8, -1)


def expected(block, rule="tosa"):
    return Tensor(block, *oracle.to_blocks("f32", numbers(block), block.value.name, rule, block.size))


def contents(tensor):
    return tensor.element, tensor.data.tolist(), tensor.scales.tolist()


@pytest.mark.parametrize("rule", oracle.RULES)
def test_the_cast_to_blocks(block, rule):
    assert contents(cast(Tensor(F32, numbers(block)), block, scale_rule=rule)) == contents(
        expected(block, rule)
    )


@pytest.mark.parametrize("to", [F32, F16, BF16], ids=str)
def test_the_cast_from_blocks_of_every_code(block, to):
    scales = np.uint8([[0, 100, 126, 127, 140, 254, 255]]).repeat(256 // block.size, axis=1)
    codes = (np.arange(scales.size * block.size) % 2**block.value.bits).astype(np.uint8).reshape(1, -1)
    found = cast(Tensor(block, codes, scales), to).data
    wanted = oracle.from_blocks(block.value.name, codes, scales, to.name, block.size)
    assert oracle.as_codes(found).tolist() == oracle.as_codes(wanted).tolist()


def test_through_both_casts_and_an_npz(block, tmp_path):
    tensor, wanted = cast(Tensor(F32, numbers(block)), block), expected(block)
    write_npz(tmp_path / "x.npz", {"x": tensor})
    with np.load(tmp_path / "x.npz") as saved:
        assert contents(Tensor(block, saved["x"], saved["x_scale"])) == contents(wanted)
    (read,) = read_npz(tmp_path / "x.npz", [Wanted(("x",), tensor.type)])
    assert contents(read) == contents(wanted)
    decoded = oracle.from_blocks(block.value.name, wanted.data, wanted.scales, "f32", block.size)
    assert cast(read, F32).data.tobytes() == decoded.tobytes()


def test_the_casts_stay_right_once_the_format_is_offered(block, monkeypatch):
    monkeypatch.setitem(MX, block.value, block)
    tensor, wanted = cast(Tensor(F32, numbers(block)), block), expected(block)
    assert contents(tensor) == contents(wanted)
    decoded = oracle.from_blocks(block.value.name, wanted.data, wanted.scales, "f32", block.size)
    assert cast(tensor, F32).data.tobytes() == decoded.tobytes()


@pytest.mark.parametrize("change", [{"scale": F8E4M3FN}, {"value": F16}], ids=["scale", "value"])
def test_the_casts_refuse_a_block_that_they_would_get_wrong(block, change):
    other, blocks = replace(block, **change), expected(block)
    with pytest.raises(UnsupportedError, match="cannot cast"):
        cast(Tensor(F32, numbers(block)), other)
    with pytest.raises(UnsupportedError, match="cannot cast"):
        cast(Tensor(other, blocks.data, blocks.scales), F32)


def test_users_are_offered_only_the_formats_of_tosa(block, cli, tmp_path):
    write_npz(tmp_path / "x.npz", {"x": expected(block)})
    status, _, err = cli("inspect", tmp_path / "x.npz")
    assert status == 2 and "unknown recorded type" in err


def test_gguf_refuses_what_is_not_its_own_mxfp4(block, tmp_path):
    library("gguf")
    path = tmp_path / "x.gguf"
    refusal = pytest.raises(UsageError, match="GGUF holds only")
    with refusal, container_named(path).writer(path, {"x": expected(block).type}, {}, {}):
        pass
