"""Accumulators in designs: their bits beside independent units, and their tables."""

import numpy as np
import pytest

from support import dot_checks
from support.dot_units import IntegerUnit, by_blocks, elements, pseudocode, shifted
from tosa_mx import BlockScaled, Design
from tosa_mx.designs import accumulators_of
from tosa_mx.designs.accumulator import EXACT, DotOperands, all_results, dot_products
from tosa_mx.formats import F8E5M2, MX
from tosa_mx.numerics import Tensor, to_user
from tosa_mx.support.errors import UsageError

WIDE = "dot-mxf8E5M2-mxf8E4M3FN-to-f32"
ALIGNED = {"sum": "aligned", "align_to": "leading-bit", "overflow": "infinity"}
AS_THE_SPECIFICATION = {"sum": "sequence", "join": "rounded", "operands": "rounded"}


@pytest.mark.parametrize(
    ("unit", "choices"),
    [
        (IntegerUnit(), {}),
        (IntegerUnit(rounding="zero"), {"rounding": "toward-zero", "overflow": "infinity"}),
        (IntegerUnit(group=16), {"sum": "blocks", "group": 16}),
        (IntegerUnit(kept=14, group=8), ALIGNED | {"bits": 13, "group": 8}),
        (
            IntegerUnit(kept=20, group=64, cut="floor", rounding="away", with_total=False),
            ALIGNED | {"bits": 19, "group": 64, "cut": "downward", "rounding": "ties-away", "join": "apart"},
        ),
        (pseudocode(np.float32), AS_THE_SPECIFICATION),
        (by_blocks, {"sum": "blocks", "join": "stepwise", "scaling": "group-sums"}),
        (
            IntegerUnit(wrap=True, flush_elements=True),
            {"scale_sum": "wraps", "subnormal_elements": "flushed"},
        ),
    ],
)
def test_a_design_gives_the_bits_of_the_unit_that_it_describes(unit, choices):
    assert dot_checks.reproduces(Design(accumulator=choices), unit, WIDE)


def test_one_bit_more_is_another_unit():
    design = Design(accumulator=ALIGNED | {"bits": 14, "group": 8})
    assert not dot_checks.reproduces(design, IntegerUnit(kept=14, group=8), WIDE)


@pytest.mark.parametrize(
    ("cut", "mode"),
    [("toward-zero", "zero"), ("downward", "floor"), ("ties-even", "even"), ("to-odd", "sticky")],
)
@pytest.mark.parametrize("bits", [10, 22, 31, 40])
def test_a_presum_may_keep_more_bits_than_float64_has(cut, mode, bits):
    """The largest product of each block cancels that of the other, but only after both blocks are cut."""
    random = np.random.default_rng(bits)
    a, b = (random.integers(0, 9, (2, 1, 12, 64)) + random.choice([0, 0x80], (2, 1, 12, 64))).astype(np.uint8)
    a[..., ::32], b[..., ::32] = (0x7B, 0x7B), (0x7B, 0xFB)
    a, b = (BlockScaled(codes, np.full((1, 12, 2), 127, np.uint8), "f8E5M2") for codes in (a, b))
    unit = EXACT.changed(
        {"sum": "aligned", "align_to": "scales", "presum": 32, "group": 64, "bits": bits, "cut": cut}
    )
    operands = DotOperands(*(Tensor(MX[F8E5M2], each.values, each.scales) for each in (a, b)))
    found = all_results(unit, dot_products()["dot-mxf8E5M2-mxf8E5M2-to-f32"], operands)
    products = np.ldexp(elements(a)[:, None] * elements(b), 40).reshape(-1, 2, 32).tolist()
    wanted = [sum(shifted(sum(map(int, block)), 40 - bits, mode) for block in row) for row in products]
    assert np.ldexp(found, 40).tolist() == wanted


@pytest.mark.parametrize(("kept", "group"), [(23, 4), (22, 8), (20, 32), (19, 64)])
def test_the_vectors_show_a_rounding_that_only_a_full_group_reaches(kept, group):
    (case,) = (each for each in dot_checks.cases(WIDE) if each.stimulus.name == "ties")
    operands = [to_user(each) for each in case.tensors(0)[0]]
    even, cut = (IntegerUnit(kept=kept, group=group, rounding=way)(*operands) for way in ("even", "zero"))
    assert (even != cut).any()


def test_a_table_within_is_an_exception_that_inherits_nothing(tmp_path):
    tables = {"sum": "aligned", "bits": 20, "*-to-bf16": {"sum": "sequence"}, "dot-mxint8-*-f32": {}}
    Design(accumulator=tables).save(tmp_path / "unit.toml")
    saved = accumulators_of(Design(tmp_path / "unit.toml"))
    names = WIDE, "dot-mxint8-mxint8-to-bf16", "dot-mxint8-mxint8-to-f32"
    found = [saved.of(dot_products()[name]).departures() for name in names]
    assert found == [{"sum": "aligned", "bits": 20}, {"sum": "sequence"}, {}]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("aligned", "must be a table"),
        ({"width": 3}, "unknown key 'width'"),
        ({"bits": 13}, 'no effect while sum is "exact"'),
        ({"sum": "aligned", "bits": True}, "a whole number from 1"),
        ({"sum": "sequence", "type": "e3m2"}, "from e4m1 to e10m49"),
        ({"sum": "aligned", "join": "pairwise"}, "join must be one of"),
        ({"lanes_left_out": [32]}, "lanes from 0 to 31"),
        ({"f32-to-*": {"sum": "sequence"}}, "matches no dot product"),
    ],
)
def test_a_bad_table_is_a_clear_error(table, words):
    with pytest.raises(UsageError, match=words):
        Design(accumulator=table)
