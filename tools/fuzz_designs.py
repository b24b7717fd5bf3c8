"""The part of `tools.fuzz` that tries design files."""

import json
import random
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tools.fuzz_tensors import ROOT, Picks

if TYPE_CHECKING:
    from tosa_mx import Design

_ODD_VALUES: list[object] = [0, 1, 2, 3, 5, 8, 16, 32, 33, 64, 250, 4096, -1, -130]
_ODD_VALUES += ["e8m13", "e2m1", "q24.16", "q1.0", [0, 31]]
_TITLES = ["accumulator", "accumulator", 'accumulator."*-to-*"']


def exercise_design(path: Path) -> None:
    """Save the design and read it again. The file's bytes then pick a cast and a product to use it on."""
    from tosa_mx import Design

    design, draw = Design(path), random.Random(path.read_bytes())
    design.save(path)
    assert Design(path) == design == Design(json.loads(json.dumps(design.as_dict())))
    if design.accumulator:
        _multiply(design, draw)
    _cast(design, draw)


def _cast(design: "Design", draw: random.Random) -> None:
    from tosa_mx.designs import choices_of
    from tosa_mx.designs.conversions import conversions
    from tosa_mx.designs.converter import convert, deviations
    from tosa_mx.vectors.stimulus import stimuli

    conversion = draw.choice(list(conversions().values()))
    choices = choices_of(design, conversion)
    operand = draw.choice(stimuli(conversion, choices)).operand(conversion, 0)
    expected = convert(choices, conversion, operand)
    assert not deviations(choices, conversion, operand, expected, expected).any()
    deviations(choices, conversion, operand, expected, conversion.expected(operand))


def _multiply(design: "Design", draw: random.Random) -> None:
    from tosa_mx import Error, to_block_scaled
    from tosa_mx.formats import MX

    numbers, value_type = np.random.default_rng(draw.getrandbits(32)), draw.choice(list(MX)).name
    size = draw.choice([1.0, 1.0, 0.0, 1e-38, 1e37, np.inf])
    rows = numbers.standard_normal((2, 1, 2, draw.choice([32, 96]))) * size
    a, b = (to_block_scaled(each.astype(np.float32), value_type) for each in rows)
    addend = draw.choice([None, np.ones((1, 2, 2), np.float32)])
    with suppress(Error):
        design.matmul_t(a, b, addend, draw.choice(["f32", "bf16", "f16"]) if addend is None else "f32")


def design_seeds() -> Iterator[bytes]:
    """Yield the presets, the stored designs, and each word of each key of a cast."""
    from tosa_mx import Design
    from tosa_mx.designs import PRESETS
    from tosa_mx.designs.converter import KEYS

    yield from (re.sub(r"#.*|\n(?=\n)", "", str(Design(name))).encode() for name in PRESETS)
    yield from (path.read_bytes() for path in ROOT.glob("tests/stored/*/*.toml"))
    for key, choice in KEYS.items():
        yield from (f"{key} = {json.dumps(word)}\n".encode() for word in (*choice.words, 1, [1, 2]))


def accumulator_text(data: bytes) -> bytes:
    """Return a design of nested accumulators. Few keys go together, so any that is refused is left out."""
    from tosa_mx import Error
    from tosa_mx.designs.accumulator import KEYS
    from tosa_mx.designs.document import read_document

    pick = Picks(data)
    title, depth = pick(_TITLES), pick([1, 1, 2, 2, 3, 4])
    levels: list[dict[str, object]] = [{"sum": pick(["aligned", "blocks", "sequence"])} for _ in range(depth)]
    lengths: list[list[object]] = [[96, 32, "row"], [32, 16, 8], [4, 2]]
    for level, options in zip(levels[1:], lengths, strict=False):
        level["length"] = pick(options)
    for _ in range(pick(range(24))):
        at, key = pick(range(depth)), pick([key for key in KEYS if key != "terms"])
        trial = [*levels[:at], levels[at] | {key: pick([*KEYS[key].words, *_ODD_VALUES])}, *levels[at + 1 :]]
        with suppress(Error):
            read_document(tomllib.loads(_toml(title, trial)))
            levels = trial
    return _toml(title, levels).encode()


def _toml(title: str, levels: list[dict[str, object]]) -> str:
    return "".join(
        f"[{title}{'.terms' * depth}]\n" + "".join(f"{key} = {json.dumps(level[key])}\n" for key in level)
        for depth, level in enumerate(levels)
    )
