"""`run --random` finds inputs that a model accepts."""

import numpy as np
import pytest

import tosa_mx
from support.memory import traced_memory
from support.one_operator import model_text, mx
from support.outside import reference_data
from tosa_mx.interpreter import execute
from tosa_mx.interpreter.random_inputs import random_inputs
from tosa_mx.ir import entry_function

INPUT = None
WINDOW = (
    "pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>, dilation = array<i64: 1, 1>, acc_type = f32"
)

LOOKUP = """func.func @main(%table: tensor<1x10x2xf32>, %ids: tensor<1x200xi32>) -> tensor<1x200x2xf32> {
  %offset = tosa.const values(dense<OFFSET> : tensor<1x1xi32>) : () -> tensor<1x1xi32>
  %rows = tosa.add %ids, %offset : (tensor<1x200xi32>, tensor<1x1xi32>) -> tensor<1x200xi32>
  %y = tosa.gather %table, %rows : (tensor<1x10x2xf32>, tensor<1x200xi32>) -> tensor<1x200x2xf32>
  return %y : tensor<1x200x2xf32>
}"""


def of(operator, operands, result, attributes=""):
    operands = [each if isinstance(each, tuple) else (each, INPUT) for each in operands]
    return model_text(operator, operands, [result], attributes)


@pytest.fixture
def made_up(cli, tmp_path):
    """The inputs of a successful run, which give the same outputs when they are read back."""

    def call(model, *flags, seed=0):
        if isinstance(model, str):
            (tmp_path / "m.mlir").write_text(model)
            model = tmp_path / "m.mlir"
        saved, first, second = (tmp_path / f"{name}.npz" for name in ("saved", "first", "second"))
        outcome = cli("run", model, "--random", "--seed", seed, "--save-inputs", saved, "-o", first, *flags)
        assert outcome.status == 0, outcome.err
        assert cli("run", model, saved, "-o", second, *flags).status == 0
        assert first.read_bytes() == second.read_bytes()
        with np.load(saved) as arrays:
            return [arrays[name] for name in arrays if not name.startswith("__")]

    return call


@pytest.mark.parametrize(
    "text",
    [
        of("intdiv", ["900xi32"] * 2, "900xi32"),
        of("pow", ["900xf32"] * 2, "900xf32"),
        of("logical_left_shift", ["900xi8"] * 2, "900xi8"),
        of("scatter", ["2x50x3xf32", "2x40xi32", "2x40x3xf32"], "2x50x3xf32"),
        of("add", ["?x5xf32", "7x?xf32"], "7x5xf32"),
        of("reshape", ["?x?xf32", ("shape", [7, 7])], "7x7xf32"),
        of("cast", ["?x?xf32"], f"?x?x{mx('f4E2M1FN')}"),
        of("cast", [f"?x{mx('f6E3M2FN')}"], "?xf32"),
        of("cast", ["900xf8E4M3FN"], "900xf32"),
    ],
    ids=range(9),
)
def test_the_model_accepts_them_and_they_vary(made_up, text):
    assert len(np.unique(made_up(text)[0])) > 1


@pytest.mark.parametrize("offset", [0, 2, -1000])
def test_indices_stay_in_range_and_still_vary(made_up, offset):
    rows = set(made_up(LOOKUP.replace("OFFSET", str(offset)))[1].ravel() + offset)
    assert rows <= set(range(10)) and len(rows) >= (5 if offset else 10)


def test_an_open_size_does_not_hide_behind_broadcasting(made_up):
    assert made_up(of("add", ["?x1xf32", "7x1xf32"], "7x1xf32"))[0].shape == (7, 1)


def test_the_search_for_small_sizes_draws_nothing_large(made_up):
    operands = ["?x?x?x?xf32", "4x5x5x3xf32", "?xf32", "1xf32", "1xf32"]
    with traced_memory() as memory:
        image = made_up(of("conv2d", operands, "?x?x?x4xf32", WINDOW))[0]
    assert image.shape[1:] == (5, 5, 3) and len(np.unique(image)) > 1
    assert memory.peak < 50 << 20


@pytest.mark.parametrize("open_shape", ["?x?", "?x?x?"])
def test_a_reshape_is_not_tried_with_its_whole_size_on_several_axes(made_up, open_shape):
    with traced_memory() as memory:
        (x,) = made_up(of("reshape", [f"{open_shape}xf32", ("shape", [47, 53, 1])], "47x53x1xf32"))
    assert x.size == 47 * 53
    assert memory.peak < 50 << 20


def test_the_numbers_of_a_seed_are_numpys_frozen_stream(made_up):
    for index, array in enumerate(made_up(of("add", ["3xf32"] * 2, "3xf32"), seed=7)):
        expected = np.random.RandomState(np.random.PCG64([7, index])).standard_normal(3)
        assert np.array_equal(array, expected.astype(np.float32))


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        (of("intdiv", ["2xi32", ("const 2xi32", 0)], "2xi32"), 1, "no random inputs were found"),
        (of("abs", ["100000x100000xf32"], "100000x100000xf32"), 2, "--max-tensor-bytes"),
    ],
    ids=range(2),
)
def test_where_none_will_do_the_cause_is_named(cli, tmp_path, text, status, message):
    (tmp_path / "m.mlir").write_text(text)
    outcome = cli("run", tmp_path / "m.mlir", "--random")
    assert outcome.status == status and message in outcome.err


def chain(operator, element, length):
    """Return a model in which each operation takes the result of the one before, and an input of its own."""
    type_ = f"tensor<64x{element}>"
    arguments = ", ".join([f"%y0: {type_}", *(f"%x{at}: {type_}" for at in range(length))])
    signature = f"({type_}, {type_}) -> {type_}"
    lines = [f"%y{at + 1} = tosa.{operator} %y{at}, %x{at} : {signature}" for at in range(length)]
    text = [f"func.func @main({arguments}) -> {type_} {{", *lines, f"return %y{length} : {type_}", "}"]
    model = tosa_mx.parse("\n".join(text))
    return model, entry_function(model)


@pytest.fixture
def operations_run(monkeypatch):
    """A list that grows by one for each operation that a search runs."""
    calls = []

    def counted(*arguments, **options):
        calls.append(None)
        return execute(*arguments, **options)

    monkeypatch.setattr("tosa_mx.interpreter.random_inputs.trial.execute", counted)
    return calls


def test_memory_is_linear_in_the_number_of_inputs():
    model = chain("add", "f32", 1000)
    with traced_memory() as memory:
        assert len(random_inputs(*model)) == 1001
    assert memory.peak < 5 << 20


@pytest.mark.parametrize("operator", ["intdiv", "logical_left_shift"])
def test_the_work_on_a_chain_of_refusals_is_linear(operations_run, operator):
    model = chain(operator, "i32", 200)
    execute(*model, random_inputs(*model))
    assert 200 <= len(operations_run) < 4 * 200


def test_one_bound_ends_a_hopeless_search(operations_run, monkeypatch):
    monkeypatch.setattr("tosa_mx.interpreter.random_inputs.trial._SPARE_STEPS", 0)
    monkeypatch.setattr("tosa_mx.support.limits.MAX_SEARCH_RUNS", 10)
    model = tosa_mx.parse(of("intdiv", ["2xi32", ("const 2xi32", 0)], "2xi32"))
    with pytest.raises(tosa_mx.Error, match="divided by zero"):
        random_inputs(model, entry_function(model))
    assert len(operations_run) <= 20


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["exports", "models"])
def test_every_export_runs_and_a_seed_fixes_its_inputs(made_up, folder):
    paths = [path for path in reference_data(folder).rglob("*") if path.suffix in (".mlir", ".tosa")]
    assert paths
    for path in paths:
        first, again, other = (made_up(path, "--legalize", seed=seed) for seed in (1, 1, 2))
        assert all(map(np.array_equal, first, again)) and not all(map(np.array_equal, first, other)), path
