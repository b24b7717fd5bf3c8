from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import tosa_mx
from support.memory import traced_memory
from support.models import outline, run_file_on_arm, serialized_by_arm, tosa_opt_errors
from support.outside import ROOT, arm
from tosa_mx.flatbuffer import record_writer as flatbuffer_records
from tosa_mx.flatbuffer import write_flatbuffer
from tosa_mx.flatbuffer.records import Buffer

EVERY_FORM = Path(__file__).with_name("every_form.mlir")
X = np.linspace(-8, 7.5, 32, dtype=np.float32)[None]
INPUTS = {"the input": X, "n": np.array(3, np.int32)}
T = "tensor<2xf32>"


def assert_results(results):
    eighths = [*range(16), *range(-16, -32, -2), *range(-32, -64, -4)]  # the fp6 codes, by their definition
    y = 0.5 + 3 * np.maximum(X, -2.5) + 4 * np.array(eighths) / 8
    expected = {"y/0": y.tolist(), "out1": y.tolist(), "out2": X.tolist(), "out3": 0}
    assert {name: array.tolist() for name, array in results.items()} == expected


def function(body, result=T, name="main", argument=T):
    return f"func.func @{name}(%x: {argument}) -> {result} {{\n{body}\nreturn %y : {result} }}"


def absolute(type_=T, **options):
    return function(f"%y = tosa.abs %x : ({type_}) -> {type_}", type_, argument=type_, **options)


@pytest.fixture
def convert(cli, tmp_path):
    def call(text, suffix):
        (tmp_path / "in.mlir").write_text(text)
        return cli(
            "convert", tmp_path / "in.mlir", "-o", tmp_path / f"out{suffix}"
        ), tmp_path / f"out{suffix}"

    return call


@pytest.mark.parametrize("name", ["converted.mlir", "converted.tosa"])
def test_files_written_by_the_first_release_still_run(name):
    assert_results(tosa_mx.run(tosa_mx.load(ROOT / "tests/stored/v1" / name), INPUTS))


def test_the_bytes_do_not_depend_on_the_machine_or_its_flatbuffers_package():
    assert (
        write_flatbuffer(tosa_mx.load(EVERY_FORM)) == (ROOT / "tests/stored/v1/converted.tosa").read_bytes()
    )


def test_there_and_back_keeps_the_keys_and_the_results(cli, tmp_path):
    paths = [EVERY_FORM, tmp_path / "a.tosa", tmp_path / "b.mlir", tmp_path / "c.tosa"]
    for source, output in pairwise(paths):
        assert cli("convert", source, "-o", output) == (0, "", "")
        assert_results(tosa_mx.run(tosa_mx.load(output), INPUTS))
    assert outline(tosa_mx.load(paths[1])) == outline(tosa_mx.load(paths[3]))
    assert tosa_opt_errors([paths[2].read_text()]) == []


@pytest.mark.parametrize("data_outside", [False, True])
def test_arms_model_runs_our_flatbuffer(tmp_path, monkeypatch, data_outside):
    inline = write_flatbuffer(tosa_mx.load(EVERY_FORM))
    if data_outside:
        monkeypatch.setattr(flatbuffer_records, "MAX_INLINE_DATA", 0)
    path = tmp_path / "model.tosa"
    path.write_bytes(write_flatbuffer(tosa_mx.load(EVERY_FORM)))
    assert (path.read_bytes() != inline) == data_outside
    assert_results(tosa_mx.run(tosa_mx.load(path), INPUTS))
    assert_results(run_file_on_arm(path, INPUTS, ["y/0", "out1", "out2", "out3"]))


def test_we_run_arms_flatbuffer(convert, tmp_path):
    _, output = convert(EVERY_FORM.read_text().replace("%y, %y, %x,", "%y, %sum, %x,"), ".mlir")
    (tmp_path / "arm.tosa").write_bytes(serialized_by_arm(output.read_text(), tmp_path))
    inputs = dict(zip(["arg0", "arg1"], INPUTS.values(), strict=True))
    ours, theirs = (tosa_mx.run(tosa_mx.load(path), inputs) for path in (output, tmp_path / "arm.tosa"))
    assert [each.tolist() for each in ours.values()] == [each.tolist() for each in theirs.values()]


@pytest.mark.parametrize(
    "text",
    [
        absolute(),
        function(f"%y = tosa.argmin %x axis(0) : ({T}) -> tensor<i32>", "tensor<i32>"),
        function(f"%y = tosa.cast %x input_unsigned(true) : (tensor<2xi8>) -> {T}", argument="tensor<2xi8>"),
        function("%y = tosa.cast %x : (tensor<32xf32>) -> !mx", "!mx", argument="tensor<32xf32>").replace(
            "!mx", "tensor<32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f8E5M2>>"
        ),
    ],
)
def test_the_versions_are_those_that_arm_writes(text, tmp_path):
    files = write_flatbuffer(tosa_mx.parse(text)), serialized_by_arm(text, tmp_path)
    ours, theirs = (Buffer(data).root("version", "software_version", "compatibility") for data in files)
    assert ours == theirs


def test_tosa_translate_reads_our_flatbuffer(convert):
    _, output = convert(absolute("tensor<?x3xbf16>"), ".tosa")
    theirs = tosa_mx.parse(arm("tosa-translate", "--deserialize", output).stdout)
    assert outline(theirs.functions[0]) == outline(tosa_mx.load(output).functions[0])


def test_what_a_flatbuffer_leaves_out_is_reported(convert):
    target = (
        '#tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_fp], extensions = []>'
    )
    body = absolute(name="forward").replace("abs %x", "abs %x {my.note}")
    text = f"module @m attributes {{tosa.target_env = {target}}} {{ tosa.variable @v : {T} {body} }}"
    outcome, output = convert(text, ".tosa")
    assert outcome.status == 0
    for lost in ("my.note, tosa.target_env", "unused variable @v", "module's name @m", "name @forward"):
        assert lost in outcome.err
    assert tosa_mx.load(output).annotations == {"tosa.fbs_version": "1.0.0"}


SCALES = "tensor<2xf8E8M0FNU>"
HUGE = "tensor<1000000x1000000xf32>"
CAPTURE = f"""%c = tosa.const values(dense<true> : tensor<i1>) : () -> tensor<i1>
%y = tosa.cond_if %c : tensor<i1> -> {T} {{ tosa.yield %x : {T} }} else {{ tosa.yield %x : {T} }}"""


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        (absolute() + absolute(name="other"), 3, "holds one function"),
        (f"module {{ module {{ {absolute()} }} }}", 3, "no nested module"),
        (function("", SCALES, argument=SCALES).replace("%y", "%x"), 3, "identity takes no f8E8M0FNU"),
        (absolute("tensor<2xf64>"), 3, "no type for f64"),
        (absolute("tensor<4294967296xf32>"), 3, "cannot hold 4294967296 in shape"),
        (absolute().replace("%x", "%out0"), 3, "two tensors are named 'out0'"),
        (function(f'%y = "my.op"(%x) : ({T}) -> {T}'), 3, "2:6: unsupported: my.op"),
        (function(CAPTURE), 3, "%x is not defined in this region"),
        (
            function(f"%y = tosa.const values(dense_resource<__elided__> : {T}) : () -> {T}"),
            3,
            "cannot be kept",
        ),
        (function(f"%y = tosa.const values(dense<1.0> : {HUGE}) : () -> {HUGE}", HUGE), 2, "splat"),
    ],
)
def test_what_only_text_can_hold(convert, text, status, message):
    outcome, output = convert(text, ".tosa")
    assert (outcome.status, message in outcome.err, output.exists()) == (status, True, False), outcome.err
    assert convert(text, ".mlir")[0].status == 0


def test_a_model_that_no_target_runs_is_converted_with_a_warning(convert):
    outcome, _ = convert(absolute("tensor<2xf64>"), ".mlir")
    assert outcome.status == 0
    assert "warning" in outcome.err
    assert "f64" in outcome.err


def test_an_error_that_is_let_pass_hides_no_other(convert):
    body = f"%a = tosa.bitwise_not %x : ({T}) -> {T} %y = tosa.abs %a : (tensor<2xi32>) -> tensor<2xi32>"
    outcome, _ = convert(function(body, "tensor<2xi32>"), ".mlir")
    assert (outcome.status, "[use-type]" in outcome.err) == (1, True)


@pytest.mark.parametrize("suffix", [".mlir", ".tosa"])
def test_the_empty_shape_of_older_mlir(convert, suffix):
    body = """%s = tosa.const_shape {values = dense<1> : tensor<1xindex>} : () -> !tosa.shape<0>
    %y = tosa.reshape %x, %s : (tensor<1xf32>, !tosa.shape<0>) -> tensor<f32>"""
    _, output = convert(function(body, "tensor<f32>", argument="tensor<1xf32>"), suffix)
    assert tosa_mx.run(tosa_mx.load(output), {"x": [2.5]})["out0"].tolist() == 2.5


def test_a_dimension_that_mlir_would_infer_is_converted(convert):
    shape = "%s = tosa.const_shape values(dense<-1> : tensor<1xindex>) : () -> !tosa.shape<1>"
    outcome, output = convert(
        function(f"{shape} %y = tosa.reshape %x, %s : ({T}, !tosa.shape<1>) -> {T}"), ".mlir"
    )
    assert outcome.status == 0
    assert tosa_opt_errors([output.read_text()]) == []


def test_a_malformed_model_leaves_the_old_output(convert, tmp_path):
    (tmp_path / "out.mlir").write_text("old")
    outcome, output = convert(absolute().replace("abs %x", "abs %z"), ".mlir")
    assert (outcome.status, "[undefined-value]" in outcome.err, output.read_text()) == (1, True, "old")


def test_an_output_name_that_says_no_form(convert):
    outcome, _ = convert(absolute(), ".bin")
    assert (outcome.status, ".mlir" in outcome.err) == (2, True)


def test_a_cast_without_a_result_is_reported_before_its_scale_rule_is_sought(cli, tmp_path):
    text = function(f'"tosa.cast"(%x) : ({T}) -> ()\n%y = tosa.abs %x : ({T}) -> {T}')
    (tmp_path / "in.mlir").write_text(text)
    outcome = cli("convert", tmp_path / "in.mlir", "--upgrade", "-o", tmp_path / "out.mlir")
    assert (outcome.status, "[result-count]" in outcome.err) == (1, True)
    for call in (tosa_mx.run, tosa_mx.lower):
        with pytest.raises(tosa_mx.Error, match="result-count"):
            call(tosa_mx.parse(text))


@pytest.mark.parametrize(("suffix", "copies"), [(".mlir", 1), (".tosa", 2)])
def test_a_widened_constant_is_saved_without_needless_copies(tmp_path, suffix, copies):
    numbers = np.random.default_rng(0).integers(0, 256, 1_000_003, np.uint8)
    type_, path = f"tensor<{numbers.size}xui8>", tmp_path / f"out{suffix}"
    const = f'%y = tosa.const values(dense<"0x{numbers.tobytes().hex()}"> : {type_}) : () -> {type_}'
    model = tosa_mx.parse(function(const, type_))
    tosa_mx.save(tosa_mx.legalize(tosa_mx.parse(absolute())), path)  # This loads the modules.
    with traced_memory() as memory:
        tosa_mx.save(tosa_mx.legalize(model), path)
    assert memory.peak < (copies + 0.75) * 4 * numbers.size
    assert np.array_equal(tosa_mx.run(tosa_mx.load(path), [np.zeros(2, np.float32)])["out0"], numbers)
