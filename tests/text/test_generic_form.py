"""The generic form is read, with the same meaning, by tools that are built on other releases of LLVM."""

import subprocess
import sys
from pathlib import Path

import pytest

import tosa_mx
from support.models import outline
from support.operator_models import every_row
from support.outside import arm, library, program
from tosa_mx.support.errors import UsageError
from tosa_mx.text import write_text

STRUCTURES = tosa_mx.parse(Path(__file__).with_name("every_structure.mlir").read_text())
MASK = ", ".join(["true", "false", "false"] * 32)
TARGETED = f"""
module attributes {{tosa.target_env =
    #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_fp], extensions = []>}} {{
  func.func @main() -> tensor<96xi1> {{
    %0 = tosa.const values(dense<[{MASK}]> : tensor<96xi1>) : () -> tensor<96xi1>
    return %0 : tensor<96xi1>
  }}
}}"""


def reprinted(command, text):
    flags = ["--allow-unregistered-dialect", "--mlir-print-op-generic", "--split-input-file"]
    flags += ["--mlir-print-elementsattrs-with-hex-if-larger=-1"]
    done = subprocess.run([*command, *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:2000]
    return [outline(tosa_mx.parse(chunk), ["location"]) for chunk in done.stdout.split("// -----\n")]


def test_it_has_mlirs_types_and_reads_back():
    text = write_text(STRUCTURES, generic=True)
    assert '"tosa.reduce_max"(%x) <{nan_mode = #tosa.nan_mode<IGNORE>, axis = 0 : i32}> {my.note} :' in text
    assert 'sym_name = "v"' in text
    assert "var_shape = dense<[2, 3]> : tensor<2xindex>" in text
    assert outline(tosa_mx.parse(text)) == outline(STRUCTURES)


def test_a_flatbuffer_has_no_generic_form(tmp_path):
    with pytest.raises(UsageError, match="the generic form is text"):
        tosa_mx.save(tosa_mx.parse(TARGETED), tmp_path / "m.tosa", generic=True)


def test_a_target_that_older_tools_cannot_read_is_left_out_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="tosa.target_env is left out"):
        tosa_mx.save(tosa_mx.parse(TARGETED), tmp_path / "m.mlir", generic=True)
    text = (tmp_path / "m.mlir").read_text()
    assert "target_env" not in text
    assert MASK in text


@pytest.mark.slow
def test_tosa_opt_reads_every_operator():
    models = [tosa_mx.parse(str(row)) for row in {row.name: row for row in every_row()}.values()]
    text = "// -----\n".join(write_text(model, generic=True) for model in models)
    done = arm("tosa-opt", "--split-input-file", input=text)
    assert done.returncode == 0, done.stderr[:2000]
    again = map(tosa_mx.parse, done.stdout.split("// -----\n"))
    assert list(map(outline, again)) == list(map(outline, models))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("package", "tool"),
    [(None, "mlir-opt-22"), ("iree.compiler", "iree-opt"), ("torch_mlir", "torch-mlir-opt")],
)
def test_other_tools_read_every_operator_of_version_one(package, tool):
    command = [library(package) and Path(sys.executable).with_name(tool) if package else program(tool)]
    target = tosa_mx.Target(spec_version="1.0")
    rows = [(row.name, tosa_mx.parse(str(row))) for row in every_row()]
    models = list({name: model for name, model in rows if tosa_mx.check(model, target=target).ok}.values())
    assert len(models) > 60
    models.append(STRUCTURES)
    text = "// -----\n".join(write_text(model, generic=True) for model in models)
    assert reprinted(command, text) == [outline(model, ["location"]) for model in models]
