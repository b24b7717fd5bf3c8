"""`inspect --compare` and `--plot`."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from support import outside
from support.memory import traced_memory
from tosa_mx.cli.main import main
from tosa_mx.formats import F4E2M1FN, F32, MX
from tosa_mx.inspection.compare import FormatComparison
from tosa_mx.inspection.plot import draw
from tosa_mx.numerics.scale_rules import SCALE_RULES
from tosa_mx.numerics.tensor import Tensor

# Measured with torchao 0.18 and the specification's formula: SQNR, and blocks with another scale than TOSA's.
GAUSSIAN_RULES = ["tosa", "floor", "ceil", "rceil", "even", "tosa-legacy"]
GAUSSIAN = {
    "f4E2M1FN": ("19.03 18.78 16.84 18.76 19.03 18.76", "0 17.06% 82.94% 12.89% 0 12.89%"),
    "f6E2M3FN": ("30.98 30.93 28.77 30.95 30.98 30.95", "0 5.08% 94.92% 4.43% 0 4.43%"),
    "f6E3M2FN": ("25.55 25.36 25.55 25.55 25.55 25.55", "0 9.51% 90.49% 7.55% 0 7.55%"),
    "f8E4M3FN": ("31.51 30.62 31.51 31.51 31.17 31.51", "0 13.54% 86.46% 3.52% 8.46% 3.52%"),
    "f8E5M2": ("25.55 25.36 25.55 25.55 25.55 25.55", "0 9.51% 90.49% 7.55% 0 7.55%"),
}


def gaussian(rows):
    return np.random.default_rng(0).standard_normal((rows, 1024), dtype=np.float32)


def blocks(*starts, dtype=np.float32):
    return np.array([[*start, *[0] * (32 - len(start))] for start in starts], dtype)


def cells(out):
    """SQNR, clipped, flushed and other scale, by format and rule."""
    return {tuple(row[:2]): row[2:] for row in map(str.split, out.splitlines()[3:])}


@pytest.fixture
def compare(cli, tmp_path):
    def call(*flags, **arrays):
        np.savez(tmp_path / "t.npz", **arrays)
        return cli("inspect", tmp_path / "t.npz", *flags, "--compare")

    return call


def test_gaussian_data_gives_the_known_table_however_it_is_divided(compare):
    x = gaussian(1024)
    table = cells(compare(a=x[:3], b=np.asfortranarray(x[3:700]), c=x[700:].astype(np.float64)).out)
    assert len(table) == 36
    for name, (sqnr, other_scale) in GAUSSIAN.items():
        assert [table[name, rule][0] for rule in GAUSSIAN_RULES] == sqnr.split()
        assert [table[name, rule][3] for rule in GAUSSIAN_RULES] == other_scale.split()


@pytest.mark.parametrize("format", [f for f in MX if f.ml_dtype], ids=str)
def test_losses_under_the_ocp_rule_match_a_plain_computation(format):
    x = (gaussian(80) ** 3).reshape(-1, 32)
    comparison = FormatComparison([format], list(SCALE_RULES))
    comparison.add(Tensor(F32, x))
    dtype = getattr(ml_dtypes, format.ml_dtype)
    info = ml_dtypes.finfo(dtype)
    exponents = np.frexp(np.abs(x).max(axis=1, keepdims=True))[1] - info.maxexp
    scaled = np.ldexp(x, -exponents)
    elements = scaled.clip(-float(info.max), float(info.max)).astype(dtype).astype(np.float64)
    # Halving moves the top binade down, which shows where a value would round with no upper end.
    unbounded = 2 * (scaled / 2).astype(dtype).astype(np.float64)
    tally = comparison.tallies[format, "floor"]
    assert tally.noise == pytest.approx(np.sum((np.ldexp(elements, exponents) - x) ** 2), rel=1e-12)
    assert tally.clipped == np.sum(np.abs(unbounded) > float(info.max)) > 0
    assert tally.flushed == np.sum(elements == 0)
    assert tally.scale_counts.tolist() == np.bincount(exponents.ravel() + 127, minlength=255).tolist()


@pytest.mark.parametrize(
    ("name", "value", "clipped"),
    [
        ("f4E2M1FN", 6.9, "0"),
        ("f4E2M1FN", -7, "3.12%"),
        ("f8E4M3FN", 464, "0"),
        ("f8E4M3FN", 465, "3.12%"),
        ("mxint8", 1.995, "3.12%"),
        ("mxint8", -1.995, "0"),
    ],
)
def test_clipped_means_saturated_and_not_rounded_down(compare, name, value, clipped):
    table = cells(compare("--to", name, x=blocks([value])).out)
    assert (table[name, "floor"][1], table[name, "tosa"][1]) == (clipped, "0")


def test_blocks_that_are_not_finite_are_left_out_and_counted(compare):
    clean = compare(x=blocks([5, 0.1]))
    signalling = np.array([0x7F800001] * 32, np.uint32).view(np.float32)
    outcome = compare(x=blocks([np.nan, 1], [5, 0.1], [-np.inf]), y=signalling, z=np.full(32, 1e200))
    assert cells(outcome.out) == cells(clean.out)
    assert "left out 4 blocks with a NaN" in outcome.err
    outcome = compare(x=blocks([np.nan]))
    assert (outcome.status, outcome.out) == (2, "")


def test_zeros_have_no_sqnr_and_representable_values_are_exact(compare):
    assert set(map(tuple, cells(compare(x=blocks([0])).out).values())) == {("-", "0", "0", "0")}
    assert {row[0] for row in cells(compare(x=blocks([4, -1])).out).values()} == {"exact"}


def test_what_is_left_out_is_named_and_a_name_chooses(compare):
    arrays = {
        "w1": blocks([5]),
        "w2": blocks([5]),
        "b": blocks([1]),
        "ids": np.arange(32),
        "odd": np.ones(33),
    }
    outcome = compare(**arrays)
    assert outcome.out.startswith("3 tensors, 3 blocks")
    assert "'ids', as the type is i64" in outcome.err
    assert "'odd', as the last dimension is not a multiple of 32" in outcome.err
    outcome = compare("w*", "--to", "f4E2M1FN", "--scale-rule", "floor", **arrays)
    assert outcome.out.startswith("2 tensors")
    assert cells(outcome.out) == {("f4E2M1FN", "floor"): ["13.98", "0", "0", "0"]}  # 5 becomes 4
    assert compare("odd", **arrays).status == 2


def test_a_quantised_tensor_is_measured_only_if_there_is_no_other(compare):
    arrays = {"w": blocks([0x7, 0x1], dtype=np.uint8), "w_scale": np.array([[130]], np.uint8)}
    outcome = compare("--from", "f4E2M1FN", **arrays)
    assert "against the decoded values of 'w'" in outcome.err
    assert cells(outcome.out)["f4E2M1FN", "tosa"] == ["exact", "0", "0", "0"]
    assert cells(outcome.out)["f4E2M1FN", "ceil"][2] == "3.12%"
    outcome = compare("--from", "f4E2M1FN", x=blocks([5]), **arrays)
    assert "left out 'w', already quantised" in outcome.err
    assert cells(outcome.out) == cells(compare(x=blocks([5])).out)


def test_memory_is_one_tensor_and_a_little_more(cli, tmp_path):
    x = gaussian(4096)
    np.savez(tmp_path / "t.npz", a=x, b=x, c=x)
    with traced_memory() as memory:
        outcome = cli("inspect", tmp_path / "t.npz", "--compare", "--to", "f4E2M1FN", "--scale-rule", "tosa")
    assert outcome.status == 0
    assert memory.peak < 1.6 * x.nbytes


def test_the_plot_shows_the_figures():
    outside.library("matplotlib")
    comparison = FormatComparison([F4E2M1FN], ["floor", "tosa"])
    comparison.add(Tensor(F32, blocks([7, 0.1, 0.2], [28], [28], [0])))
    sqnr, histogram, clipped, flushed = draw(comparison, "t").axes
    assert [bar.get_height() for bar in sqnr.patches] == pytest.approx([16.9, 16.9], abs=0.01)  # 20 log 7
    assert [bar.get_height() for bar in clipped.patches] == [100 * 3 / 128, 0]
    assert [bar.get_height() for bar in flushed.patches] == [100 * 2 / 128] * 2
    shares, edges, _ = histogram.patches[0].get_data()
    assert (shares.tolist(), edges.tolist()) == (pytest.approx([1 / 3, 0, 2 / 3]), [-0.5, 0.5, 1.5, 2.5])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("suffix", "start", "value"), [("png", b"\x89PNG", 0), ("svg", b"<?xml", 4)])
def test_a_plot_is_written_even_with_nothing_to_show(compare, tmp_path, suffix, start, value):
    outside.library("matplotlib")
    name = "$\\frac<&\u91cd$"
    outcome = compare(name, "--plot", tmp_path / f"p.{suffix}", **{name: blocks([value])})
    assert (outcome.status, outcome.err) == (0, "")
    assert (tmp_path / f"p.{suffix}").read_bytes().startswith(start)


def test_a_failed_plot_keeps_the_old_file(compare, tmp_path, monkeypatch):
    def fill_the_disk(_, file, **__):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(outside.library("matplotlib.figure").Figure, "savefig", fill_the_disk)
    (tmp_path / "p.png").write_bytes(b"old")
    outcome = compare("--plot", tmp_path / "p.png", x=blocks([5]))
    assert (outcome.status, "No space left" in outcome.err) == (2, True)
    assert (tmp_path / "p.png").read_bytes() == b"old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.png", "t.npz"]


def test_a_missing_matplotlib_names_the_extra(compare, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    outcome = compare("--plot", tmp_path / "p.png", x=blocks([5]))
    assert (outcome.status, outcome.out) == (2, "")
    assert "pip install '.[plot]'" in outcome.err


def test_comparing_loads_no_heavy_library(tmp_path):
    np.save(tmp_path / "x.npy", blocks([5]))
    script = "import sys, tosa_mx.cli.main as cli; cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "inspect", tmp_path / "x.npy", "--compare"]
    words = subprocess.check_output(command, text=True).split()
    assert "SQNR" in words
    assert not {"ml_dtypes", "matplotlib"} & set(words)


def test_progress_moves_within_one_tensor(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    np.save(tmp_path / "w.npy", np.ones((5000, 32), "f4"))
    err = cli("inspect", tmp_path / "w.npy", "--compare", "--to", "mxint8", "--scale-rule", "tosa").err
    assert all(f"{done}/3" in err for done in range(3)) and err.endswith("\x1b[K")


def test_small_tensors_give_the_totals_of_one_that_holds_them_all(tmp_path, capsys):
    halves = gaussian(100).astype(np.float16)
    mixed = {
        f"w{index}": row.astype(np.float32 if index % 3 else np.float16) for index, row in enumerate(halves)
    }
    tables = []
    for name, tensors in (("many", mixed), ("one", {"w": halves})):
        np.savez(tmp_path / name, **tensors)
        assert main(["inspect", str(tmp_path / f"{name}.npz"), "--compare"]) == 0
        tables.append(capsys.readouterr().out)
    assert "100 tensors, 3,200 blocks" in tables[0]
    assert tables[0].replace("100 tensors", "1 tensor") == tables[1]
