"""Results do not depend on how the kernel is built, chosen or run."""

import ctypes
import multiprocessing.pool
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tosa_mx
from support import casting, oracle
from support.casting import assert_every_kernel_gives, assert_same_bits, using
from support.one_operator import run_operator
from support.oracle import VALUE_TYPES, as_codes, as_stored
from support.outside import ROOT, missing, program
from support.random_accumulators import random_operands, random_product, random_unit
from tools import sweep
from tosa_mx.designs.accumulator import all_results
from tosa_mx.formats import F8E8M0FNU, F32, F64, FORMATS
from tosa_mx.numerics import blocks, kernel, rounding, slices
from tosa_mx.numerics.float_mode import keeps_subnormals
from tosa_mx.support.errors import UnsupportedError, UsageError

SOURCES = ("f32", "f16", "bf16")
MX = "mx:f6E2M3FN"


@pytest.fixture
def compiled(monkeypatch):
    if not kernel.INSTRUCTION_SETS:
        missing("the compiled kernel")
    monkeypatch.delenv("TOSA_MX_KERNEL", raising=False)


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(kernel, "_TASK_BLOCKS", 7)
    monkeypatch.setattr(kernel, "thread_count", lambda: 3)


def round_trip_case(source="f32"):
    data = casting.probing_blocks(source, MX[3:])
    mx = oracle.cast(source, data, MX)
    return data, mx, oracle.cast(MX, mx, source)


def layouts(array):
    """The same elements at an odd address, in Fortran order, with gaps, backwards and read-only."""
    yield np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    yield np.asfortranarray(array)
    yield np.repeat(array, 2, axis=1)[:, ::2]
    yield np.repeat(array, 2, axis=0)[::2]
    yield array[::-1, ::-1].copy()[::-1, ::-1]


@pytest.mark.parametrize("source", SOURCES)
def test_alignment_and_strides_do_not_matter(source):
    data, mx, back = round_trip_case(source)
    for given in layouts(data):
        assert_every_kernel_gives(mx, source, given, MX)
    for given in zip(*map(layouts, mx), strict=True):
        assert_every_kernel_gives(back, MX, given, source)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_thread_count_does_not_matter(threads, small_tasks, monkeypatch):
    monkeypatch.setattr(kernel, "thread_count", lambda: threads)
    data, mx, back = round_trip_case()
    before = threading.active_count()
    assert_every_kernel_gives(mx, "f32", data, MX)
    assert_every_kernel_gives(back, MX, mx, "f32")
    assert threading.active_count() == before


def test_the_chunk_size_does_not_matter(monkeypatch):
    monkeypatch.setattr(blocks, "CHUNK_ELEMENTS", 3 * 32)
    data, mx, back = round_trip_case()
    assert_every_kernel_gives(mx, "f32", data, MX)
    assert_every_kernel_gives(back, MX, mx, "f32")


def test_a_failure_on_any_thread_reaches_the_caller(small_tasks):
    def task(part):
        if part.start == 70:
            raise MemoryError

    with pytest.raises(MemoryError):
        kernel._run_in_threads(task, slices(1000, 1))


def test_callers_on_many_threads_do_not_disturb_each_other(small_tasks):
    data, mx, _ = round_trip_case()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: casting.cast("f32", data, MX), range(8)):
            assert_same_bits(result, mx)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_child_can_cast(small_tasks):
    data, mx, _ = round_trip_case()
    casting.cast("f32", data, MX)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_bits(pool.apply_async(casting.cast, ("f32", data, MX)).get(60), mx)


def test_the_environment_chooses_the_kernel(compiled):
    assert kernel.describe_kernel().startswith(f"compiled ({kernel.INSTRUCTION_SETS[0]}, ")
    with using("baseline"):
        assert kernel.describe_kernel().startswith("compiled (baseline, ")
    with using("numpy"):
        assert kernel.describe_kernel() == "numpy"


def test_a_wrong_kernel_name_is_an_error():
    with using("nmupy"), pytest.raises(UsageError, match=r"TOSA_MX_KERNEL is 'nmupy'.*numpy"):
        tosa_mx.to_block_scaled(np.ones(32), "mxint8")


def test_the_kernel_refuses_buffers_of_the_wrong_size(compiled):
    data, codes, scales = np.zeros(32, np.float32), np.zeros(64, np.uint8), np.zeros(2, np.uint8)
    with pytest.raises(ValueError, match="do not fit"):
        kernel._kernel.quantise(0, 0, kernel.format_fields(FORMATS["mxint8"]), (0, 0), data, codes, scales)


@pytest.fixture(scope="module")
def mode_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("mode") / "mode.so"
    source = ROOT / "tests/support/float_mode.c"
    subprocess.run([program("cc"), "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


@pytest.fixture
def processor(mode_library):
    for table in (blocks.product_table, rounding._value_table, rounding._f32_table, rounding._code_table):
        table.cache_clear()  # so that they are filled in the new mode
    yield mode_library
    mode_library.restore()


@pytest.fixture
def flushing(processor):
    processor.flush_to_zero()
    if keeps_subnormals():
        pytest.skip("this test cannot set flush-to-zero on this processor")


@pytest.mark.parametrize("name", VALUE_TYPES)
def test_flush_to_zero_does_not_change_block_casts(name, flushing, small_tasks):
    for plain in SOURCES:
        data = np.concatenate([casting.special_blocks(plain), casting.tie_blocks(plain, name, (0, 18, 19))])
        assert_every_kernel_gives(oracle.to_blocks(plain, data, name), plain, data, f"mx:{name}")
        mx = casting.every_code_under([0, 1, 19, 105], name)
        assert_every_kernel_gives(oracle.from_blocks(name, *mx, plain), f"mx:{name}", mx, plain)


def test_flush_to_zero_does_not_change_plain_casts(flushing):
    for source, to in [("f32", "bf16"), ("f32", "i1"), ("bf16", "f32"), ("f16", "f32"), ("f32", "f16")]:
        data = casting.special_blocks(source)
        assert_same_bits(casting.cast(source, data, to), oracle.cast(source, data, to))


def test_flush_to_zero_does_not_change_decode_and_encode(flushing):
    subnormals = as_stored([1, 0x80000003, 0x7FFFFF], "f32")
    values = [2.0**-149, -3 * 2.0**-149, 2.0**-126 - 2.0**-149]
    assert rounding.decode(subnormals, F32).tolist() == rounding.encode(subnormals, F64).tolist() == values
    for given in (values, subnormals):
        assert_same_bits(rounding.encode(given, F32), subnormals)
    assert as_codes(rounding.decode_f32(np.zeros(1, np.uint8), F8E8M0FNU)).tolist() == [0x00400000]


def test_flush_to_zero_does_not_change_f32_arithmetic(flushing):
    a, b = (("2xf32", as_stored(codes, "f32")) for codes in ([1, 0x00800001], [2, 0x80800000]))
    assert as_codes(run_operator("add", [a, b], ["2xf32"])[0]).tolist() == [3, 1]


def test_another_rounding_mode_is_refused(processor):
    processor.round_upward()
    with pytest.raises(UnsupportedError, match="rounding mode"):
        tosa_mx.to_block_scaled(np.ones(32, np.float32), "mxint8")
    with pytest.raises(UnsupportedError, match="rounding mode"):
        run_operator("add", [("1xf32", np.ones(1, np.float32))] * 2, ["1xf32"])


@pytest.mark.parametrize("runs", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_a_seeded_slice_of_the_sweep(runs, compiled, capsys):
    for name in kernel.INSTRUCTION_SETS:
        with using(name):
            assert sweep.main(["--sample", str(runs)]) == 0
        assert f"{name} equals numpy on {runs * sweep.RUN:,} patterns" in capsys.readouterr().out


@pytest.mark.parametrize("field", range(4))
def test_the_sweep_catches_a_faulty_kernel(field, compiled, monkeypatch, capsys):
    right = kernel.format_fields

    def wrong(format):
        fields = list(right(format))
        fields[field] -= 1 << 23 if field == 0 else fields[field] > 0
        return tuple(fields)

    monkeypatch.setattr(kernel, "format_fields", wrong)
    assert sweep.main(["--sample", "40"]) == 1
    assert "MISMATCH" in capsys.readouterr().out


def test_the_sweep_resumes(compiled, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(sweep, "Pool", lambda *_: multiprocessing.pool.ThreadPool(1))
    monkeypatch.setattr(sweep, "RUNS_IN_PART", 1)
    for runs, new_parts in [(2, 2), (3, 1)]:
        monkeypatch.setattr(sweep, "RUNS", runs)
        assert sweep.main(["--log", str(tmp_path / "log")]) == 0
        assert capsys.readouterr().out.count(" equal (") == new_parts


_UNDER_SANITIZERS = """
import numpy as np
from support import casting, oracle
from support.random_accumulators import random_operands, random_product, random_unit
from tosa_mx.designs.accumulator import all_results
from tosa_mx.numerics import _kernel

for name in oracle.VALUE_TYPES:
    codes = casting.every_code_under(range(1, 256), name)  # not a whole number of batches
    cases = [(f"mx:{name}", codes, to) for to in (*oracle.PLAIN_FLOATS, "f64")]
    for source in ("f32", "f16", "bf16"):
        data = casting.probing_blocks(source, name)
        cases += [(source, data, f"mx:{name}", False, rule) for rule in oracle.RULES]
    for case in cases:
        with casting.using("numpy"):
            expected = casting.cast(*case)
        casting.assert_every_kernel_gives(expected, *case)
for seed in range(300):
    random = np.random.default_rng(seed)
    unit, product = random_unit(random), random_product(random)
    operands = random_operands(random, product, width=seed % 40 + 1)
    with casting.using("numpy"):
        expected = all_results(unit, product, operands)
    assert all_results(unit, product, operands).tobytes() == expected.tobytes()
for source in (*oracle.PLAIN_FLOATS, "i8", "i16", "i32"):
    data = oracle.as_stored(casting.random_codes(source, 1500), source)  # nor is this
    for to in (*oracle.PLAIN_FLOATS, "i1", "i8", "i16", "i32"):
        with casting.using("numpy"):
            expected = casting.cast(source, data, to)
        casting.assert_every_kernel_gives(expected, source, data, to)
print(_kernel.__file__)
"""


@pytest.fixture
def package_copy(tmp_path):
    """The package without its compiled kernel, and a way to run code on it."""
    shutil.copytree(ROOT / "tosa_mx", tmp_path / "tosa_mx", ignore=shutil.ignore_patterns("*.so", "*.pyd"))

    def run(code, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "TOSA_MX_KERNEL"}
        environment = inherited | variables | {"PYTHONPATH": str(ROOT / "tests")}
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()[-3000:]
        return done.stdout.decode().strip()

    return tmp_path / "tosa_mx/numerics", run


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="preloads gcc's sanitizer library")
def test_the_kernel_is_clean_under_address_and_undefined_behaviour_sanitizers(package_copy):
    folder, run = package_copy
    gcc, built = program("gcc"), folder / "_kernel.abi3.so"
    flags = ["-O1", "-Wall", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    flags.append("-Dalways_inline=unused")  # Inlining everything takes minutes with the sanitizers.
    include = f"-I{sysconfig.get_path('include')}"
    subprocess.run([gcc, *flags, "-shared", "-fPIC", include, folder / "_kernel.c", "-o", built], check=True)
    runtime = subprocess.check_output([gcc, "-print-file-name=libasan.so"], text=True).strip()
    assert run(_UNDER_SANITIZERS, LD_PRELOAD=runtime, ASAN_OPTIONS="detect_leaks=0") == str(built)


def test_numpy_runs_when_the_kernel_was_not_built(package_copy):
    _, run = package_copy
    code = (
        "import sys; sys.modules['tosa_mx.numerics._kernel'] = None\n"
        "import numpy, tosa_mx; from tosa_mx.numerics.kernel import describe_kernel\n"
        "print(describe_kernel(), tosa_mx.to_block_scaled(numpy.full(32, 7, 'f4'), 'f4E2M1FN').scales)"
    )
    assert run(code) == "numpy (installed without a C compiler) [128]"


def test_flush_to_zero_does_not_change_dot_products(processor):
    def job_for(seed):
        random = np.random.default_rng(seed)
        unit, product = random_unit(random), random_product(random)
        return unit, product, random_operands(random, product)

    jobs = list(map(job_for, range(100)))
    usual = [all_results(*job).tobytes() for job in jobs]
    processor.flush_to_zero()
    assert [all_results(*job).tobytes() for job in jobs] == usual
