"""The C model gives the bits of the numpy definition: here, on Arm, and through DPI-C."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.outside import ROOT, program
from tosa_mx.cli.main import main
from tosa_mx.designs.conversions import CastKind, conversions, short_name
from tosa_mx.numerics import SCALE_RULES, Tensor, blocks
from tosa_mx.vectors.stimulus import stimuli
from tosa_mx.vectors.suite import CastForm
from tosa_mx.vectors.suite.hex_files import read_hex, write_hex

HERE = Path(__file__).parent
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c") / "new" / "model"
    assert main(["c-model", "-o", str(folder)]) == 0
    return folder


def word_format(conversion, side, tensor):
    return CastForm(conversion, tensor.shape).word_formats(side)["inputs"]


def jobs(stride):
    """Every block cast under every rule, on its vectors' blocks: conversion, rule, operand, expected."""
    for conversion in conversions().values():
        encodes = conversion.kind is CastKind.ENCODE
        if conversion.deprecated or not (encodes or conversion.kind is CastKind.DECODE):
            continue
        parts = [stimulus.operand(conversion, 0) for stimulus in stimuli(conversion)]
        data = np.concatenate([part.data.reshape(-1, 32)[::stride] for part in parts])
        source, block, result = conversion.source, conversion.block, conversion.result
        if encodes:
            for rule in SCALE_RULES:
                codes, scales = blocks.quantise(data, source, block, rule)
                yield conversion, rule, Tensor(source, data), Tensor(block, codes, scales[:, None])
        else:
            scales = np.concatenate([part.scales.reshape(-1)[::stride] for part in parts])
            expected = Tensor(result, blocks.dequantise(data, scales, block, result))
            yield conversion, "tosa", Tensor(block, data, scales[:, None]), expected


def constants(conversion, rule):
    source, result = (short_name(conversion.element(side)).upper() for side in ("operand", "result"))
    return source, result, f"RULE_{rule.upper().replace('-', '_')}"


def bytes_of(tensor):
    return tensor.data.tobytes() + (b"" if tensor.scales is None else tensor.scales.tobytes())


@pytest.mark.parametrize(
    ("compiler", "emulator", "stride"),
    [
        ("gcc -std=c11 -O0", None, 61),
        pytest.param("aarch64-linux-gnu-gcc -O3 -static", "qemu-aarch64", 1, marks=slow),
    ],
)
def test_the_vectors_through_the_array_functions(model, tmp_path, compiler, emulator, stride):
    name, *flags = compiler.split()
    compiler, launcher = program(name), [program(emulator)] if emulator else []
    calls, wanted = [], {}
    with (tmp_path / "inputs").open("wb") as inputs:
        for conversion, rule, operand, expected in jobs(stride):
            source, result, rule_name = (f"TOSA_MX_{name}" for name in constants(conversion, rule))
            sizes = f"{len(operand.data)}, {max(operand.data.itemsize, expected.data.itemsize)}"
            if conversion.kind is CastKind.ENCODE:
                calls.append(f"encode({source}, {result}, {rule_name}, {sizes});")
            else:
                calls.append(f"decode({source}, {result}, {sizes});")
            inputs.write(bytes_of(operand))
            wanted[conversion.name, rule] = bytes_of(expected)
    (tmp_path / "jobs.h").write_text("\n".join(calls))
    flags += ["-Wall", "-Wextra", "-Werror", "-I", model, "-I", tmp_path, "-o", tmp_path / "driver"]
    subprocess.run([compiler, *flags, HERE / "driver.c", model / "tosa_mx.c", "-lm"], check=True)
    with (tmp_path / "inputs").open("rb") as inputs:
        command = [*launcher, tmp_path / "driver"]
        with subprocess.Popen(command, stdin=inputs, stdout=subprocess.PIPE) as driver:
            wrong = [job for job, result in wanted.items() if driver.stdout.read(len(result)) != result]
    (tmp_path / "inputs").unlink()
    assert (driver.returncode, wrong, len(wanted)) == (0, [], 30 * 6 + 30)


@slow
def test_the_vectors_through_dpi_under_verilator(model, tmp_path):
    verilator, calls, wanted = program("verilator"), [], []
    for number, (conversion, rule, operand, expected) in enumerate(jobs(23)):
        write_hex(tmp_path / f"{number}.in", word_format(conversion, "operand", operand), operand)
        source, result, rule_name = constants(conversion, rule)
        types = f"1, {source}, {result}" if conversion.kind is CastKind.ENCODE else f"0, {result}, {source}"
        calls.append(f'convert({types}, {rule_name}, "{number}.in", "{number}.out");')
        wanted.append((conversion, expected))
    (tmp_path / "jobs.svh").write_text("\n".join(calls))
    sources = model / "tosa_mx_pkg.sv", HERE / "dpi_bench.sv", model / "tosa_mx.c"
    unoptimised = "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0"
    subprocess.run([verilator, "--binary", *unoptimised, "-o", "bench", *sources], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "obj_dir/bench"], cwd=tmp_path, check=True)
    for number, (conversion, expected) in enumerate(wanted):
        actual = read_hex(tmp_path / f"{number}.out", word_format(conversion, "result", expected))
        assert bytes_of(actual) == bytes_of(expected), calls[number]


def test_the_core_is_the_kernels_own_and_needs_no_python(model):
    assert (model / "block_casts.h").read_bytes() == (ROOT / "tosa_mx/numerics/block_casts.h").read_bytes()
    assert not any("Python.h" in path.read_text() for path in model.iterdir())


def test_other_files_stay_and_a_file_is_no_folder(cli, tmp_path):
    (tmp_path / "mine.sv").write_text("mine")
    (tmp_path / "tosa_mx.h").write_text("old")
    assert cli("c-model", "-o", tmp_path).status == 0
    refused = cli("c-model", "-o", tmp_path / "mine.sv")
    assert refused.status == 2 and "not a folder" in refused.err
    assert (tmp_path / "mine.sv").read_text() == "mine"
    assert "tosa_mx_encode" in (tmp_path / "tosa_mx.h").read_text()


def test_the_files_of_an_earlier_design_do_not_stay(cli, tmp_path):
    cli("c-model", "-o", tmp_path / "reused", "--design", "hopper")
    for folder in ("reused", "new"):
        assert cli("c-model", "-o", tmp_path / folder).status == 0
    reused, new = ({path.name for path in (tmp_path / folder).iterdir()} for folder in ("reused", "new"))
    assert reused == new
