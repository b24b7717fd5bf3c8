"""`convert --shape`."""

import numpy as np
import pytest

import tosa_mx
from support.legalizing import const, module, shape
from support.models import tosa_opt_errors

X = np.arange(24, dtype=np.float32).reshape(3, 8)

FLATTENED = module(
    "func.func private @twice(%v: <?x8xf32>) -> <?x8xf32> {",
    "%w = tosa.concat %v, %v axis(0) : (<?x8xf32>, <?x8xf32>) -> <?x8xf32>",
    "return %w : <?x8xf32>",
    "}",
    "func.func @main(%x: <?x8xf32>, %z: <?x8xf32>) -> <?xf32> {",
    "%sum = tosa.add %x, %z : (<?x8xf32>, <?x8xf32>) -> <?x8xf32>",
    "%t = call @twice(%sum) : (<?x8xf32>) -> <?x8xf32>",
    "%rows = tosa.dim %t axis(0) : (<?x8xf32>) -> !tosa.shape<1>",
    shape("eight", [8]),
    "%size = tosa.mul_shape %rows, %eight : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>",
    "tosa.assert_equal_shape %rows, %rows allow_broadcast(false) : (!tosa.shape<1>, !tosa.shape<1>) -> ()",
    "%y = tosa.reshape %t, %size : (<?x8xf32>, !tosa.shape<1>) -> <?xf32>",
    "return %y : <?xf32>",
    "}",
)

GROWN = "tosa.concat %a, %a axis(0) : (<?x8xf32>, <?x8xf32>) -> <?x8xf32>"
KEPT = "tosa.abs %a : (<?x8xf32>) -> <?x8xf32>"


def conditional(other_branch):
    return module(
        "func.func @main(%x: <?x8xf32>) -> <?x8xf32> {",
        const("c", "false", "i1"),
        '%y = "tosa.cond_if"(%c, %x) ({ ^bb0(%a: <?x8xf32>):',
        f"%b = {KEPT}",
        "tosa.yield %b : <?x8xf32> }, { ^bb0(%a: <?x8xf32>):",
        f"%b = {other_branch}",
        "tosa.yield %b : <?x8xf32> }) : (<i1>, <?x8xf32>) -> <?x8xf32>",
        "return %y : <?x8xf32>",
        "}",
    )


def loop(step):
    return module(
        "func.func @main(%x: <?x8xf32>) -> <?x8xf32> {",
        const("c", "true", "i1"),
        '%y:2 = "tosa.while_loop"(%c, %x) ({ ^bb0(%go: <i1>, %a: <?x8xf32>):',
        "tosa.yield %go : <i1> }, { ^bb0(%go: <i1>, %a: <?x8xf32>):",
        "%stop = tosa.logical_not %go : (<i1>) -> <i1>",
        f"%b = {step}",
        "tosa.yield %stop, %b : <i1>, <?x8xf32> }) : (<i1>, <?x8xf32>) -> (<i1>, <?x8xf32>)",
        "return %y#1 : <?x8xf32>",
        "}",
    )


@pytest.fixture
def convert(cli, tmp_path):
    def convert(text, *shapes):
        (tmp_path / "in.mlir").write_text(text)
        flags = [word for each in shapes for word in ("--shape", each)]
        return cli("convert", tmp_path / "in.mlir", "-o", "-", *flags)

    return convert


def test_every_size_follows_and_shape_operators_fold(convert):
    status, text, _ = convert(FLATTENED, "x=3x8", "arg1=1x8")
    assert status == 0
    assert not any(word in text for word in ("?", "tosa.dim", "mul_shape", "assert", "twice("))
    model = tosa_mx.parse(text)
    assert tosa_mx.check(model).minimal_target.spec_version == "1.0"
    np.testing.assert_array_equal(tosa_mx.run(model, [X, X[:1]])["out0"], np.tile(X + X[:1], (2, 1)).ravel())


def test_tosa_opt_accepts_the_result(convert):
    texts = [convert(FLATTENED, "x=3x8", "z=1x8")[1], convert(loop(KEPT), "x=3x8")[1]]
    assert not tosa_opt_errors(texts)


def test_an_input_that_is_not_named_keeps_what_depends_on_it_unknown(convert):
    _, text, _ = convert(FLATTENED, "x=1x8")
    assert "tosa.dim" in text
    assert tosa_mx.run(tosa_mx.parse(text), [X[:1], X])["out0"].shape == (48,)


@pytest.mark.parametrize(
    ("text", "sizes", "result"),
    [
        (loop(KEPT), (3, 8), X),
        (conditional(KEPT), (3, 8), X),
        (conditional(GROWN), (None, 8), np.tile(X, (2, 1))),
    ],
    ids=["loop", "alike", "unlike"],
)
def test_a_size_passes_through_control_flow_if_every_path_keeps_it(convert, text, sizes, result):
    status, text, _ = convert(text, "x=3x8")
    model = tosa_mx.parse(text)
    assert (status, model.outputs[0].shape) == (0, sizes)
    np.testing.assert_array_equal(tosa_mx.run(model, [X])["out0"], result)


@pytest.mark.parametrize(
    ("shapes", "status", "message"),
    [
        (["y=3x8"], 2, "not an input; the inputs are: x, z"),
        (["x=3x9"], 2, "does not fit the input's type"),
        (["x=3"], 2, "does not fit the input's type"),
        (["x=3x8", "arg0=4x8"], 2, "does not fit the input's type"),
        (["x=3,8"], 2, "as in x=1x128"),
        (["x=0x8"], 2, "as in x=1x128"),
        (["x=3x8", "z=2x8"], 1, "does not take the sizes given with --shape"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(convert, shapes, status, message):
    found, text, errors = convert(FLATTENED, *shapes)
    assert (found, text) == (status, "")
    assert message in errors
