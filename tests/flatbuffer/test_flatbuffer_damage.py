import random
from contextlib import suppress

import flatbuffers
import pytest

import tosa_mx
from support.flatbuffers_by_hand import block, file_of, op, tensor
from support.outside import ROOT
from tosa_mx.flatbuffer import read_flatbuffer, write_flatbuffer
from tosa_mx.text import write_text

GOOD = (ROOT / "tests/stored/v1/converted.tosa").read_bytes()
PASS_ON = block("main", ["x"], ["x"])
BLOCKS = {"scale_type": "FP8UE8M0", "block_shape": "BLOCK_SHAPE_32"}


def constant(*arguments, **fields):
    return [block("main", [], ["w"], [op("CONST", [], ["w"])], [tensor("w", *arguments, **fields)])]


def unary(*operators):
    return [block("main", ["x"], ["y"], operators, [tensor("x"), tensor("y")])]


def branch(name, inner):
    return block(name, ["c"], [], [op("COND_IF", ["c", "c"], [], then_graph=inner, else_graph=inner)])


@pytest.fixture
def check(cli, tmp_path):
    def call(data):
        (tmp_path / "model.tosa").write_bytes(data)
        return cli("check", tmp_path / "model.tosa")

    return call


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([], "holds no graph"),
        ([PASS_ON, PASS_ON], "two graphs are named 'main'"),
        ([block("main", ["x"], ["x"], [], [tensor("x")] * 2)], "declares the tensor 'x' twice"),
        ([block("main", ["x"], ["y"], [], [tensor("x")])], "graph 'main' names the tensor 'y'"),
        (unary(op("ABS", ["x"], ["y", "\x1b[2J"])), r"tosa.abs writing 'y' names the tensor '\x1b[2J'"),
        (unary(op("ADD", ["x"], ["y"])), "[operand-count]"),
        (unary(op("ABS", ["x"], [])), "[result-count]"),
        (unary(), "[undefined-value]"),
        (unary(op("ABS", ["x"], ["y"]), op("ABS", ["x"], ["y"])), "[redefined-value]"),
        (unary(op("ABS", ["y"], ["y"])), "depends on its own result"),
        (unary(op("UNKNOWN", ["x"], ["y"], "AbsAttribute")), "has the code UNKNOWN"),
        (unary(op("REVERSE", ["x"], ["y"], "AbsAttribute")), "in place of its ReverseAttribute"),
        (unary(op("CLAMP", ["x"], ["y"], min_val=b"\0")), "min_val of 1 bytes"),
        (constant(data=bytes(7)), "has 7 bytes of data, but tensor<2xf32> takes 8"),
        (constant((64,), "FP6E2M3", data=bytes(64)), "takes 48"),
        (constant((2**31 - 1,) * 2, data=bytes(8)), "has 8 bytes of data"),
        (constant((2**31 - 1,) * 1000), "has 1,000 dimensions"),
        (constant((-1,)), "its shape is not known"),
        (constant((-2,)), "a dimension of -2"),
        (constant((2,), "UNKNOWN"), "element type UNKNOWN"),
        (constant(offset=2**63, size=2**63), "the file is damaged"),
        (constant((64,), "MXINT8", data=bytes(64), scale_data=b"\0", **BLOCKS), "1 bytes of scales"),
        (constant((31,), "MXINT8", data=bytes(31), **BLOCKS), "not a multiple of 32"),
        (constant((32,), **BLOCKS), "BLOCK_SHAPE_32:FP8UE8M0:FP32"),
        ([branch("main", "other")], "names the graph 'other', which the file lacks"),
        ([branch("main", "a"), branch("a", "b"), branch("b", "a")], "the graph 'a' contains itself"),
        ([PASS_ON, branch("a", "b"), branch("b", "a")], "the graph 'a' contains itself"),
    ],
)
def test_a_malformed_model(check, blocks, message):
    outcome = check(file_of(*blocks))
    assert (outcome.status, message in outcome.err) == (1, True), outcome.err


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": (0, 80, 0, False)}, "the file is TOSA 0.80.0; before 1.0"),
        ({"version": (1, 2, 0, True)}, "the file is TOSA 1.2.0d; this release reads up to TOSA 1.1"),
        ({"compatibility": {"min_reader_version": {"_major": 2027, "_minor": 2}}}, "tosa-tools 2027.2"),
        ({"compatibility": {"features": 1 << 9}}, "needs compatibility feature 9"),
    ],
)
def test_another_version(check, fields, message):
    outcome = check(file_of(PASS_ON, **fields))
    assert (outcome.status, message in outcome.err) == (3, True), outcome.err


def test_a_newer_writer_that_needs_no_newer_reader(check):
    compatibility = {"min_reader_version": {"_major": 2026, "_minor": 8}}
    assert check(file_of(PASS_ON, software_version={"_major": 2031}, compatibility=compatibility)).status == 0


@pytest.mark.parametrize(("depth", "message"), [(60, "uses its parts again"), (400, "nested more than")])
def test_graphs_that_double_or_nest_without_end(check, depth, message):
    chain = [branch(f"g{at}", f"g{at + 1}") for at in range(depth)]
    outcome = check(file_of(*chain, block(f"g{depth}", ["c"], [])))
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_a_billion_operators_through_shared_offsets(check):
    builder = flatbuffers.Builder()

    def table(offsets=None, numbers=()):
        builder.StartObject(3)
        for slot, offset in (offsets or {}).items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in enumerate(numbers):
            builder.PrependInt32Slot(slot, number, -1)
        return builder.EndObject()

    def thousand_times(offset):
        builder.StartVector(4, 1000, 4)
        for _ in range(1000):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    version = table(numbers=(1, 0, 0))
    region = table({1: thousand_times(table({1: thousand_times(table())}))})
    builder.Finish(table({0: version, 1: thousand_times(region)}), b"TOSA")
    outcome = check(builder.Output())
    assert (outcome.status, "uses its parts again" in outcome.err) == (2, True), outcome.err


def test_a_gigabyte_through_shared_data(check):
    size = 1 << 20
    tensors = [tensor(f"w{at}", (size,), "INT8", offset=8, size=size) for at in range(1100)]
    main = block("main", [], [], [op("CONST", [], [each["name"]]) for each in tensors], tensors)
    outcome = check(file_of(main) + bytes(size))
    assert (outcome.status, "uses its data again" in outcome.err) == (2, True), outcome.err


def test_a_file_cut_short():
    for size in range(0, len(GOOD) - 8, 29):
        with pytest.raises(tosa_mx.ParseError) as caught:
            read_flatbuffer(GOOD[:size], "cut.tosa")
        assert [each.code for each in caught.value.diagnostics] == ["malformed-flatbuffer"]


def test_changed_bytes_give_only_our_errors():
    draw, refused = random.Random(0), 0
    for _ in range(200):
        data = bytearray(GOOD)
        data[draw.randrange(len(data))] ^= draw.choice([1, 2, 4, 16, 128, 255])
        try:
            model = read_flatbuffer(bytes(data), "changed.tosa")
        except tosa_mx.ParseError:
            refused += 1
            continue
        tosa_mx.check(model)
        for write in (write_text, write_flatbuffer):
            with suppress(tosa_mx.Error):
                write(model)
    assert 50 < refused < 200
