"""`generate --inputs` for dot products."""

import numpy as np
import pytest

from support.suites import arrays, cases, names, perfect_results

FP4 = "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32"


def matrix(*shape):
    """Numbers that MXFP4 has, and whose sums are exact."""
    return np.random.default_rng(shape).choice(np.float32([-4, -2, -1, 0, 1, 3, 4]), shape)


@pytest.fixture
def generate(cli, tmp_path):
    def run(tensors, *flags, select=f"{FP4}-*"):
        np.savez(tmp_path / "mine.npz", **tensors)
        inputs = "--inputs", tmp_path / "mine.npz"
        return cli("generate", "-o", tmp_path / "suite", *inputs, f"--select={select}", *flags)

    return run


def results(tmp_path):
    return [arrays(tmp_path / "suite" / name / "expected.npz")["out0"] for name in names(tmp_path / "suite")]


def test_each_matrix_is_multiplied_by_the_next_that_fits(cli, generate, tmp_path):
    x, y, w = matrix(3, 64), matrix(2, 40), matrix(5, 64)
    outcome = generate({"x": x, "y": y, "bias": matrix(64), "w": w})
    assert names(tmp_path / "suite") == [f"{FP4}-inputs-x_by_w", f"{FP4}-inputs-y_by_y"]
    assert [each.tolist() for each in results(tmp_path)] == [[(x @ w.T).tolist()], [(y @ y.T).tolist()]]
    assert all(note in outcome.err for note in ("cast to mxf4E2M1FN", "with zeros", "by itself", "'bias'"))
    assert (
        cli("verify", tmp_path / "suite", perfect_results(tmp_path / "suite", tmp_path / "out")).status == 0
    )


@pytest.mark.parametrize("length", [8, 32, 64])
def test_each_addend_is_the_total_that_the_earlier_runs_leave(generate, tmp_path, length):
    a, b, c = matrix(2, 3, 96), matrix(4, 96), matrix(2, 3, 4)
    assert (
        generate({"arg0": a, "arg1": b, "arg2": c}, f"--length={length}", "--addend", "--batch").status == 0
    )
    totals = [c + a[..., :end] @ b[:, :end].T for end in range(length, 96 + length, length)]
    assert np.array_equal(results(tmp_path), totals)
    generate({"a": a, "b": b, "c": c}, f"--length={length}", "--addend", "--batch", select=f"{FP4}-*-part2")
    assert np.array_equal(results(tmp_path), totals[1:2])


def test_a_batch_is_split_unless_the_unit_takes_one(generate, tmp_path):
    a, b = matrix(2, 3, 32), matrix(2, 4, 32)
    generate({"a": a, "b": b})
    assert np.array_equal(np.concatenate(results(tmp_path)), a @ b.swapaxes(1, 2))
    assert [case["shape"] for case in cases(tmp_path / "suite")] == [[1, 3, 4]] * 2


def test_a_large_product_is_cut_into_tiles(generate, tmp_path):
    a, b = matrix(3, 4096), matrix(70, 4096)
    generate({"a": a, "b": b})
    assert len(results(tmp_path)) == 3 and np.array_equal(np.concatenate(results(tmp_path), 2)[0], a @ b.T)


def test_mx_matrices_keep_their_types_and_codes(cli, suite, tmp_path):
    case = (
        suite("--select=dot-mxf6E2M3FN-mxint8-to-f32-gaussian-2") / "dot-mxf6E2M3FN-mxint8-to-f32-gaussian-2"
    )
    assert (
        cli("generate", "-o", tmp_path, "--inputs", case / "inputs.npz", "--select=dot-*-f32-*").status == 0
    )
    (mine,) = cases(tmp_path)
    assert mine["name"] == "dot-mxf6E2M3FN-mxint8-to-f32-inputs-arg0_by_arg1"
    assert mine["digest"] == cases(case.parent)[0]["digest"]


@pytest.mark.parametrize(
    ("tensors", "flags", "message"),
    [
        ({"a": matrix(2, 32), "b": matrix(32, 2)}, [], "[H, C] and [W, C]"),
        ({"a": matrix(2, 32), "b": matrix(3, 32), "c": matrix(3, 2)}, ["--addend"], "result's shape"),
        ({"x": matrix(2, 96)}, ["--length=48"], "cross the blocks"),
        ({"x": matrix(32)}, [], "no tensor that makes a case"),
    ],
)
def test_matrices_that_do_not_fit_are_refused(generate, tmp_path, tensors, flags, message):
    outcome = generate(tensors, *flags)
    assert outcome.status == 2 and message in outcome.err and not (tmp_path / "suite").exists()
