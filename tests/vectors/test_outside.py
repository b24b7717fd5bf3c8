"""The suite against Arm's tools, MLIR and Icarus Verilog."""

import json
import subprocess

import numpy as np
import pytest

from support import outside
from support.models import tosa_opt_errors
from support.suites import cases, names, verdicts
from tools.arm_judge import ArmJudge
from tools.fault_coverage import faults, faulty_result
from tosa_mx.designs.comparison import differences, lane_values, violations
from tosa_mx.designs.conversions import CastKind
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import decode, real_values
from tosa_mx.numerics.scale_rules import NAN_SCALE
from tosa_mx.numerics.tensor import Tensor
from tosa_mx.precision.ulps import ulp, within
from tosa_mx.vectors.suite import read_manifest

slow = pytest.mark.slow


@slow
def test_tosa_opt_accepts_every_valid_model_and_refuses_every_other(suite):
    texts = {False: [], True: []}
    for case in cases(suite()):
        texts[case["refuse"]].append((suite() / case["name"] / "model.mlir").read_text())
    strictly = "--tosa-validate=strict-op-spec-alignment", "--mlir-disable-threading"
    assert tosa_opt_errors(texts[False], *strictly) == []
    # It prints each model that it accepts.
    done = outside.arm("tosa-opt", "--split-input-file", *strictly, input="// -----\n".join(texts[True]))
    assert done.stderr.count("error:") >= len(texts[True]) and "func.func" not in done.stdout


def test_mlir_reads_the_nvvm_models(suite):
    folder = suite("--select=nvvm*-random")
    text = "// -----\n".join((folder / name / "model.mlir").read_text() for name in names(folder))
    done = subprocess.run(
        [outside.program("mlir-opt-22"), "--split-input-file"], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@slow
def test_arms_model_gives_every_expected_value_but_for_its_double_rounding(cli, suite, tmp_path):
    folder = suite("--layout", "arm")
    for name in names(folder):
        (tmp_path / name).mkdir()
        flags = f"--test_desc={folder / name / 'desc.json'}", f"--output_dir={tmp_path / name}"
        if outside.arm("tosa_reference_model", *flags, env={"PATH": ""}).returncode:  # or it would start gdb
            (tmp_path / name / "refused").touch()
    wrong = {
        name: case["faults"] for name, case in verdicts(cli, folder, tmp_path)[1].items() if not case["exact"]
    }
    assert wrong and all(
        "i32-to-bf16-" in name and found == [["through-f32"]] for name, found in wrong.items()
    )


def test_descriptions_fit_arms_schema(suite):
    validator = outside.library("tosa_tools.schemavalidation.schemavalidation").TestDescSchemaValidator()
    folder = suite(
        "--layout=arm", "--select=*f32-to-mxint8-[cr]*", "--select=mxint8-to-f16-c*", "--select=f32-to-i1-c*"
    )
    for name in names(folder):
        validator.validate_config(json.loads((folder / name / "desc.json").read_text()))


def where_tosa_verify_differs(conversion, operand, expected, actual):
    """The rows on which docs/differences.md says that the two disagree."""
    if conversion.kind is CastKind.ENCODE:
        wanted, got = (tensor.scales.reshape(-1).astype(int) for tensor in (expected, actual))
        zero_blocks = ~(lane_values(conversion, operand) != 0).any(axis=1)
        return (
            (got < wanted - 1) | zero_blocks | (wanted == NAN_SCALE) & conversion.result.name.startswith("f8")
        )
    if (
        conversion.kind is CastKind.PLAIN
        and conversion.source.name[0] in "fb"
        and conversion.result.name[0] in "fb"
    ):
        return (
            actual.data.reshape(-1).view(f"u{actual.data.itemsize}") << 1 == 0
        )  # its sign, or a flushed input
    return np.zeros(expected.data.size // conversion.lanes, bool)


def within_arms_wider_bound(conversion, operand, actual):
    """Return the rows that meet the bound of tosa_verify, for the casts where ours is tighter.

    It allows 1 ulp from block-scaled, and saturation within 1 ulp of a float input.
    """
    result = conversion.result
    is_between_floats = all(isinstance(each, FloatFormat) for each in (conversion.source, result))
    if not (conversion.kind is CastKind.DECODE or (conversion.kind is CastKind.PLAIN and is_between_floats)):
        return np.zeros(actual.data.size // conversion.lanes, bool)
    wanted, got = (real_values(each).reshape(-1, conversion.lanes) for each in (operand, actual))
    with np.errstate(all="ignore"):
        unit = ulp(decode(operand.data, operand.format).reshape(wanted.shape), result)
        if conversion.kind is CastKind.PLAIN:
            return within(got, wanted, unit, unit / 2, result).all(axis=1)
        scales = np.exp2(operand.scales.reshape(-1, 1) - 127.0)
        bound = np.where(unit > 0, np.maximum(unit * scales, 2.0**result.min_exponent), 0)
        return within(got, wanted, bound, bound, result).all(axis=1)


def mixed(conversion, expected, actual, taken):
    """The expected result, but for the elements taken from the actual one, with their blocks' scales."""
    data = np.where(taken, *(tensor.data.reshape(taken.shape) for tensor in (actual, expected)))
    scales = expected.scales
    if scales is not None:
        scales = np.where(taken.any(axis=1).reshape(scales.shape), actual.scales, scales)
    return Tensor(expected.element, data.reshape(expected.shape), scales)


@slow
@pytest.mark.parametrize(
    "name",
    [
        *(
            "f32-to-mxf4E2M1FN-nan",
            "f16-to-mxf8E4M3FN-ties",
            "f8E5M2-to-mxf8E5M2-infinities",
            "bf16-to-mxint8-lanes",
        ),
        *(
            "deprecated-bf16-to-mxf6E3M2FN-zeros",
            "mxf8E5M2-to-f8E4M3FN-lanes",
            "mxf6E2M3FN-to-f16-every-code",
        ),
        *(
            "deprecated-mxint8-to-bf16-scales",
            "f32-to-f8E5M2-edges",
            "f32-to-f16-edges",
            "i32-to-f16-edges",
            "f32-to-i8-edges",
        ),
    ],
)
def test_conforms_agrees_with_tosa_verify_on_the_fault_models(suite, tmp_path, name):
    """It gives one verdict for a tensor. So it gets all the rows that we allow, then one that we forbid."""
    outside.arm_folder()
    folder = suite("--layout=arm", f"--select={name}")
    manifest = read_manifest(folder)
    (entry,) = manifest.entries
    conversion = entry.form.conversion
    operand, expected = (
        manifest.layout.read(folder / name, role, entry.form)[0] for role in ("inputs", "expected")
    )
    judge, tried = ArmJudge(folder / name, conversion, tmp_path), 0
    for fault in faults(conversion):
        actual = faulty_result(conversion, fault.variants[0], operand)
        wrong = differences(conversion, expected, actual).any(axis=1) & ~where_tosa_verify_differs(
            conversion, operand, expected, actual
        )
        if "-lane-" in fault.name or not wrong.any():
            continue
        forbidden = violations(conversion, operand, actual).any(axis=1)
        forbidden &= ~within_arms_wider_bound(conversion, operand, actual)
        rows = np.ones((len(wrong), conversion.lanes), bool)
        if (wrong & ~forbidden).any():
            assert judge.accepts(mixed(conversion, expected, actual, rows & (wrong & ~forbidden)[:, None])), (
                fault.name
            )
        for row in np.flatnonzero(wrong & forbidden)[-1:]:
            assert not judge.accepts(
                mixed(conversion, expected, actual, rows & (np.arange(len(rows)) == row)[:, None])
            ), fault.name
        tried += 1
    assert tried >= 10


@pytest.mark.parametrize(
    ("parameter", "selection", "fault"),
    [
        pytest.param(None, "*", None, marks=slow),
        (None, "[nc]*", None),
        ("OCP_SCALE", "[ch]*", "rule-floor"),
        ("TIES_AWAY", "ties", "ties-away"),
    ],
)
def test_the_example_testbench_under_icarus_verilog(cli, suite, tmp_path, parameter, selection, fault):
    folder, simulation = (
        suite("--layout=hex", f"--select=f32-to-mxf4E2M1FN-{selection}"),
        tmp_path / "encoder.vvp",
    )
    sources = sorted((outside.ROOT / "examples" / "testbench").glob("*.sv"))
    flags = [f"-Ptestbench.{parameter}=1"] if parameter else []
    subprocess.run([outside.program("iverilog"), "-g2012", *flags, "-o", simulation, *sources], check=True)
    for name in names(folder):
        (tmp_path / name).mkdir()
        paths = f"+inputs={folder / name / 'inputs.hex'}", f"+outputs={tmp_path / name / 'outputs.hex'}"
        subprocess.run([outside.program("vvp"), simulation, *paths], check=True)
    status, found = verdicts(cli, folder, tmp_path)
    assert status == bool(fault)
    assert all(fault in case["faults"][0] for case in found.values() if not case["exact"])


def test_what_icarus_writes_of_a_larger_memory(cli, suite, tmp_path):
    name = "f32-to-mxf4E2M1FN-gaussian"
    folder = suite("--layout=hex", f"--select={name}")
    (tmp_path / name).mkdir()
    (tmp_path / "copy.sv").write_text(f"""module copy;
      logic [135:0] memory[0:999];
      initial begin
        $readmemh("{folder / name}/expected.hex", memory);
        $writememh("{name}/outputs.hex", memory);
      end
    endmodule""")
    subprocess.run(
        [outside.program("iverilog"), "-g2012", "-o", "copy.vvp", "copy.sv"], cwd=tmp_path, check=True
    )
    subprocess.run([outside.program("vvp"), "copy.vvp"], cwd=tmp_path, check=True)
    assert (tmp_path / name / "outputs.hex").read_text().endswith("xxxx\n")
    assert verdicts(cli, folder, tmp_path)[0] == 0
