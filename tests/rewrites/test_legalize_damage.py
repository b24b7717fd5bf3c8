"""The rewrite meets models that nothing has checked. It may refuse one, but never crash or mislead."""

import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

import tosa_mx
from support.legalizing import errors, is_advised
from tosa_mx.support.errors import UnsupportedError
from tosa_mx.text import write_text

SEEDS = (Path(__file__).parent / "exported.mlir").read_text().split("// -----")

ELEMENTS = [
    "i1",
    "i4",
    "i8",
    "i16",
    "i32",
    "i48",
    "i64",
    "ui8",
    "ui16",
    "ui32",
    "ui64",
    "si32",
    "index",
    "f16",
    "bf16",
    "f32",
    "f64",
    "f8E5M2",
    "!tosa.mxint8",
]
ELEMENTS += ["!quant.uniform<u8:f32, 0.5>", "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>"]
SWAPS = [
    (r"(?<=[x< ])(?:u?i\d+|f\d\d|index)\b", ELEMENTS),
    (r"(?<=tensor<)(?:[\d?*]+x)*", ["", "*x", "?x", "0x", "1x", "2x", "2x3x", "?x?x", "1x2x3x"]),
    (
        r"(?<=dense<)[^>]*",
        ["0", "-1", "3", "3.0", "1.0e300", "[-1, -1]", "[0, -1]", "[-1]", "true", "4294967296"],
    ),
    (r"%\w+", ["%x", "%y", "%k", "%s", "%nowhere", "%x, %x"]),
    (
        r"tosa\.[a-z_]+(?= %)",
        [f"tosa.{n}" for n in ["add", "mul", "pow", "cast", "abs", "argmax", "gather", "equal", "reshape"]],
    ),
    (r"(?m)^ +[%a-z].*\n", [""]),
]


def damaged(generator):
    """A word is replaced once, or wherever it stands, which more often leaves the model well formed."""
    text = generator.choice(SEEDS)
    for _ in range(generator.randint(1, 2)):
        pattern, words = generator.choice(SWAPS)
        if matches := list(re.finditer(pattern, text)):
            match, word = generator.choice(matches), generator.choice(words)
            if generator.random() < 0.5:
                text = text[: match.start()] + word + text[match.end() :]
            else:
                text = re.sub(pattern, lambda m, old=match[0], new=word: new if m[0] == old else m[0], text)
    return text


def exercise(text):
    """Returns whether the model was fixed."""
    try:
        model = tosa_mx.parse(text)
    except tosa_mx.Error:
        return False
    before = errors(model)
    try:
        legal = tosa_mx.legalize(model)
    except tosa_mx.Error:
        assert before and not any(map(is_advised, before)), text
        return False
    if errors(legal):
        assert before, text
        return False
    assert all(map(is_advised, before)), text
    with suppress(UnsupportedError):
        assert write_text(tosa_mx.legalize(legal)) == write_text(legal), text
    return bool(before)


def test_every_seed_is_fixed():
    assert all(map(exercise, SEEDS))


@pytest.mark.parametrize("count", [100, pytest.param(1500, marks=pytest.mark.slow)])
def test_damaged_models(count):
    generator = random.Random(count)
    assert sum(exercise(damaged(generator)) for _ in range(count)) > count // 20
