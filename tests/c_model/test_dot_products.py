"""The C model of a design gives the bits of the numpy definition: here, on Arm, and through DPI-C."""

import math
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.outside import ROOT, program
from support.random_accumulators import random_operands, random_unit
from tosa_mx import Design
from tosa_mx.c_model import write_c_model
from tosa_mx.designs import PRESETS, accumulators_of
from tosa_mx.designs.accumulator import DotProduct, defined_results, dot_products
from tosa_mx.formats import BF16, F4E2M1FN, F8E4M3FN, F16, F32, MX
from tosa_mx.numerics import SCALE_RULES, code_dtype, encode
from tosa_mx.vectors.suite import cases_of

HERE = Path(__file__).parent
RESULTS = [F32, BF16, F16]
OPEN_SUM = 3
# The other presets are of converters, and have the sum of `tosa` or leave it open.
WITH_SUMS = ["tosa", *(name for name in PRESETS if len(PRESETS[name].get("accumulator", {})) > 1)]


def codes_of(values, format):
    return encode(values, format).view(code_dtype(format)).astype(np.uint32)


def defined(design, product, pairs):
    return codes_of(defined_results(accumulators_of(design).of(product), product, pairs), product.result)


def on_vectors(design, most_products):
    """Yield some rows of each case, for a few dot products that the design sums. A third have an addend."""
    random = np.random.default_rng(0)
    summed = [each for each in dot_products().values() if not accumulators_of(design).is_open(each)]
    for number, plain in enumerate(summed[:: -(len(summed) // 6 + 1)]):
        product = plain.with_ports(None, number % 3 == 0, False)
        for case in cases_of(product, design):
            operands = case.stimulus.operands(product, 0)
            count = math.prod(operands.result_shape)
            if taken := min(count, most_products // operands.length):
                yield product, operands.pairs(random.choice(count, taken, replace=False))


def headings(product, pairs, has_scales=True):
    """Return the types, the length, and the addend of each call, as both benches read them."""
    types = 16 + list(MX).index(product.a), 16 + list(MX).index(product.b), RESULTS.index(product.result)
    row = [*types, pairs.a.shape[1], has_scales, pairs.addend is not None, 0]
    table = np.tile(np.uint32(row), (len(pairs.a), 1))
    if pairs.addend is not None:
        table[:, -1] = codes_of(pairs.addend, product.result)
    return table


def driver_for(design, folder, compiler="gcc -std=c11 -O0", emulator=None):
    """Return a function that gives the C model's status and result for each of some rows."""
    write_c_model(folder, design)
    name, *flags = compiler.split()
    flags += ["-Wall", "-Wextra", "-Werror", "-I", folder, "-o", folder / "driver"]
    subprocess.run([program(name), *flags, HERE / "dot_driver.c", folder / "tosa_mx.c", "-lm"], check=True)
    command = [program(emulator), folder / "driver"] if emulator else [folder / "driver"]

    def call(jobs, has_scales=True):
        calls = b"".join(
            np.hstack([headings(product, pairs, has_scales).view(np.uint8), *pairs[:4]]).tobytes()
            for product, pairs in jobs
        )
        answers = subprocess.run(command, input=calls, stdout=subprocess.PIPE, check=True).stdout
        return np.frombuffer(answers, np.uint32).reshape(-1, 2).T

    return call


def assert_defined(design, jobs, actual):
    assert len(actual) == sum(len(pairs.a) for _, pairs in jobs) > 0
    for product, pairs in jobs:
        these, actual = np.split(actual, [len(pairs.a)])
        assert np.array_equal(these, defined(design, product, pairs)), product.name


def test_a_design_with_another_random_unit_for_each_dot_product(tmp_path):
    random = np.random.default_rng(0)
    tables = {name: random_unit(random).departures() for name in dot_products()}
    design = Design(accumulator={"sum": "sequence", "zero": "of-products", **tables})
    products = [DotProduct(a, b, result) for a in MX for b in MX for result in RESULTS]
    jobs = [(product, random_operands(random, product).pairs(np.arange(45))) for product in products * 2]
    statuses, actual = driver_for(design, tmp_path)(jobs)
    assert not statuses.any()
    assert_defined(design, jobs, actual)


def test_rows_without_scales_and_a_sum_that_is_open(tmp_path):
    design, random = Design("ada"), np.random.default_rng(0)
    call = driver_for(design, tmp_path)
    fp8, fp4 = DotProduct(F8E4M3FN, F8E4M3FN, F32), DotProduct(F4E2M1FN, F4E2M1FN, F32)
    pairs = random_operands(random, fp8, length=40).pairs(np.arange(45))
    ones = np.full_like(pairs.a_scales, 127)
    _, actual = call([(fp8, pairs)], has_scales=False)
    assert_defined(design, [(fp8, pairs._replace(a_scales=ones, b_scales=ones))], actual)
    assert call([(fp4, random_operands(random, fp4).pairs(np.arange(1)))]).tolist() == [[OPEN_SUM], [0]]


@pytest.mark.parametrize("language", ["c", "c++"])
def test_clang_finds_nothing_to_warn_of(tmp_path, language):
    write_c_model(tmp_path, Design("hopper"))
    flags = ["-x", language, "-fsyntax-only", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([program("clang"), *flags, tmp_path / "tosa_mx.c"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("preset", WITH_SUMS)
def test_a_presets_vectors_on_arm(preset, tmp_path):
    design = Design(preset)
    jobs = list(on_vectors(design, 20_000))
    statuses, actual = driver_for(design, tmp_path, "aarch64-linux-gnu-gcc -O2 -static", "qemu-aarch64")(jobs)
    assert not statuses.any()
    assert_defined(design, jobs, actual)


def build_library(design, folder):
    write_c_model(folder, design)
    command = [program("g++"), "-shared", "-fPIC", "-x", "c++", "tosa_mx.c", "-o", "libmodel.so"]
    subprocess.run(command, cwd=folder, check=True)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """The bench is built once. It loads the C model as a library, which each test builds again."""
    folder = tmp_path_factory.mktemp("bench")
    build_library(Design(), folder)
    options = "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0", "-LDFLAGS", folder / "libmodel.so", "-o", "bench"
    sources = "tosa_mx_pkg.sv", "tosa_mx_dot_pkg.sv", HERE / "dot_bench.sv"
    subprocess.run([program("verilator"), "--binary", *options, *sources], cwd=folder, check=True)
    return folder


def words_of(codes, scales, format):
    for first, scale in zip(range(0, len(codes), 32), scales.tolist(), strict=True):
        lanes = sum(
            code << format.bits * lane for lane, code in enumerate(codes[first : first + 32].tolist())
        )
        yield f"{lanes | scale << format.bits * 32:x}"


def simulate(bench, design, jobs):
    build_library(design, bench)
    with (bench / "calls.hex").open("w") as calls:
        for product, pairs in jobs:
            for heading, a, a_scales, b, b_scales in zip(headings(product, pairs), *pairs[:4], strict=True):
                print(*(f"{field:x}" for field in np.delete(heading, 4)), file=calls)
                for words in zip(
                    words_of(a, a_scales, product.a), words_of(b, b_scales, product.b), strict=True
                ):
                    print(*words, file=calls)
    return subprocess.run([bench / "obj_dir/bench"], cwd=bench, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("preset", WITH_SUMS)
def test_a_presets_vectors_through_dpi_under_verilator(preset, bench):
    design, fp8 = Design(preset), DotProduct(F8E4M3FN, F8E4M3FN, F16)
    jobs = list(on_vectors(design, 1100))
    jobs.append((fp8, random_operands(np.random.default_rng(0), fp8, length=40).pairs(np.arange(45))))
    assert simulate(bench, design, jobs).returncode == 0
    actual = np.uint32([int(word, 16) for word in (bench / "results.hex").read_text().split()])
    assert_defined(design, jobs, actual)


@pytest.mark.slow
def test_a_simulation_stops_at_a_sum_that_is_open(bench):
    fp4 = DotProduct(F4E2M1FN, F4E2M1FN, F32)
    pairs = random_operands(np.random.default_rng(0), fp4).pairs(np.arange(1))
    done = simulate(bench, Design("ada"), [(fp4, pairs)])
    assert done.returncode and 'sum is "any" for MXF4E2M1FN times MXF4E2M1FN to F32' in done.stdout


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('rounding = "ties-away"', 'rounding = "ties-away"'),
        ("scale_rule = 1.5", "scale_rule = 1.5"),
        ('scale_rule = "any"', 'scale_rule = "any"'),
        ('[decode]\nscale_type = "result"', 'scale_type = "result"'),
        ('["bf16-to-mxint8"]\nscale_rule = "ceil"', '"ceil" for bf16-to-mxint8'),
    ],
)
def test_a_choice_that_the_casts_cannot_make_is_refused_by_name(text, named, cli, tmp_path):
    (tmp_path / "design.toml").write_text(text)
    refused = cli("c-model", "-o", tmp_path / "model", "--design", tmp_path / "design.toml")
    assert refused.status and named in refused.err
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("rule", list(SCALE_RULES)[1:3])
def test_the_scale_rule_of_a_design_is_the_default(rule, tmp_path):
    write_c_model(tmp_path, Design(scale_rule=rule))
    name = f"RULE_{rule.upper().replace('-', '_')}"
    assert f"scale_rule_e rule = {name})" in (tmp_path / "tosa_mx_pkg.sv").read_text()
    assert f"TOSA_MX_DESIGN_RULE = TOSA_MX_{name} " in (tmp_path / "tosa_mx_dot.h").read_text()
    assert (tmp_path / "dot_products.h").read_bytes() == (
        ROOT / "tosa_mx/numerics/dot_products.h"
    ).read_bytes()
