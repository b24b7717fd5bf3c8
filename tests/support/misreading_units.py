"""Kernels that read the wrong operands. They share no code with the package.

A fault takes the arithmetic, which is any function of two MX operands and perhaps an addend, and returns a
function of the same kind. It changes the codes and scale bytes that the arithmetic gets.
"""

import dataclasses

import numpy as np

from support.dot_units import elements, scales

ONE = 127  # the scale byte of 2^0


def with_parts(mx, **parts):
    return dataclasses.replace(mx, **{name: np.ascontiguousarray(part) for name, part in parts.items()})


def reading(change):
    """Return the fault whose arithmetic gets the two operands that `change` returns."""
    return lambda arithmetic: lambda a, b, *addend: arithmetic(*change(a, b), *addend)


def only_where(condition, fault):
    """Return the fault, confined to the results that `condition(batch, row, column, a, b)` marks."""

    def confined(arithmetic):
        def unit(a, b, *addend):
            right = arithmetic(a, b, *addend)
            mask = condition(*np.indices(right.shape), a, b)
            return np.where(mask, fault(arithmetic)(a, b, *addend), right) if np.any(mask) else right

        return unit

    return confined


def both(first, second):
    return lambda arithmetic: first(second(arithmetic))


def scales_of_a(change):
    return reading(lambda a, b: (with_parts(a, scales=change(a.scales)), b))


def scales_of_b(change):
    return reading(lambda a, b: (a, with_parts(b, scales=change(b.scales))))


def lanes_of_b(order):
    def change(a, b):
        blocks = b.values.reshape(*b.scales.shape, 32)
        return a, with_parts(b, values=blocks[..., order].reshape(b.shape))

    return reading(change)


def visiting(blocks_of):
    """Return the fault whose loop visits the blocks that `blocks_of` lists, given how many a row has."""

    def visited(mx, order):
        if not order:
            return with_parts(mx, values=0 * mx.values[..., :32], scales=0 * mx.scales[..., :1] + ONE)
        values = mx.values.reshape(*mx.scales.shape, 32)[:, :, order]
        return with_parts(mx, values=values.reshape(*mx.shape[:2], -1), scales=mx.scales[..., order])

    return reading(lambda a, b: [visited(mx, list(blocks_of(a.scales.shape[2]))) for mx in (a, b)])


def padded_rows(scales):
    """Return the scales that a row stride of a multiple of 8 finds. Offsets past the end wrap round."""
    batch, row, block = np.indices(scales.shape)
    return scales.take(batch * scales[0].size + row * (-(-scales.shape[2] // 8) * 8) + block, mode="wrap")


def batch_stride_of_a(a, b):
    """Step through the scales of `b` by the stride of those of `a`. Past the end, the last is read."""
    batch, row, block = np.indices(b.scales.shape)
    offsets = batch * a.scales[0].size + row * b.scales.shape[2] + block
    return a, with_parts(b, scales=b.scales.take(offsets, mode="clip"))


def scrambled(scales):
    """Return scales from places that follow no rule."""
    return np.random.default_rng(1).permutation(scales.reshape(-1)).reshape(scales.shape)


def unscaled(mx):
    return with_parts(mx, scales=np.full_like(mx.scales, ONE))


def late_rows(batch, row, column, a, b):
    return (row >= 32) & (a.shape[2] % 256 != 0)


def one_row(batch, row, column, a, b):
    return a.shape[1] == 1


def raw_bytes_of_b(first_right_block):
    """Return the fault that multiplies by the scale bytes of `b`, up to the block that the function gives."""

    def unit(a, b):
        factors = b.scales.astype(float)
        first_right = first_right_block(factors.shape[2])
        factors[..., first_right:] = 2 ** (factors[..., first_right:] - ONE)
        return ((elements(a) * scales(a)) @ (elements(b) * factors[0].repeat(32, axis=1)).T)[None].astype(
            np.float32
        )

    return lambda arithmetic: unit


def few_columns(batch, row, column, a, b):
    return a.shape[1] == 1 and b.shape[1] < 8 and a.shape[2] > 256


def zeros(arithmetic):
    return lambda *operands: np.zeros_like(arithmetic(*operands))


def addend_changed(change):
    return lambda arithmetic: lambda a, b, c: arithmetic(a, b, np.ascontiguousarray(change(c)))


CROSSED = [3 if lane == 2 else 2 if lane == 3 else lane for lane in range(32)]

# Each fault comes with phrases that its description must have.
FAULTS = {
    "odd-last-block": (
        visiting(lambda n: range(n // 2 * 2)),
        "odd number of blocks",
        "leaves out an odd last block",
    ),
    "past-33": (visiting(lambda n: range(min(n, 33))), "length above 1056", "only the first 33 blocks"),
    "late-rows-stride": (
        only_where(late_rows, scales_of_a(padded_rows)),
        "row 32 or later",
        "not a multiple of 256",
        "scales of arg0",
    ),
    "late-rows-shift": (
        only_where(late_rows, scales_of_a(lambda s: np.roll(s, 1, 2))),
        "row 32 or later",
        "not a multiple of 256",
        "scales of arg0 from the previous block",
    ),
    "late-rows-scrambled": (
        only_where(late_rows, scales_of_a(scrambled)),
        "row 32 or later",
        "not a multiple of 256",
        "wrong scales to the right elements of arg0",
    ),
    "earlier-rows": (
        scales_of_b(lambda s: np.concatenate([s[:, :64], s[:, :-64]], axis=1)),
        "column 64 or later",
        "scales of arg1 from 64 rows earlier",
    ),
    "wide-vector": (
        only_where(
            lambda n, h, w, a, b: a.shape[1] == 1 < b.shape[1] // 8, visiting(lambda n: range(min(n, 8)))
        ),
        "arg0 has one row",
        "only the first 8 blocks",
    ),
    "long-tiles": (
        only_where(lambda n, h, w, a, b: (h >= 16) & (w >= 16), visiting(lambda n: range(min(n, 8)))),
        "row 16 or later",
    ),
    "square-transposed": (
        lambda arithmetic: lambda a, b: arithmetic(*((b, a) if a.shape[1] == b.shape[1] >= 32 else (a, b))),
        "equal numbers of rows",
    ),
    "nibbles": (lanes_of_b(np.arange(32) ^ 1), "nibbles"),
    "no-scales": (reading(lambda a, b: (unscaled(a), unscaled(b))), "ignores the scales of both"),
    "no-scales-of-b": (reading(lambda a, b: (a, unscaled(b))), "ignores the scales of arg1"),
    "vector-first-scale": (
        only_where(one_row, scales_of_b(lambda s: np.broadcast_to(s[..., :1], s.shape))),
        "arg0 has one row",
        "scales of arg1 from the first block",
    ),
    "vector-raw-bytes": (
        only_where(one_row, raw_bytes_of_b(lambda n: n)),
        "arg0 has one row",
        "raw scale bytes of arg1",
    ),
    "vector-main-loop": (
        only_where(few_columns, raw_bytes_of_b(lambda n: (n - 1) // 8 * 8)),
        "arg0 has one row",
        "raw scale bytes of arg1",
    ),
    "vector-scrambled": (only_where(one_row, scales_of_b(scrambled)), "arg0 has one row"),
    "transposed-scales": (
        scales_of_b(lambda s: s.swapaxes(1, 2).reshape(s.shape)),
        "scales of arg1 transposed",
    ),
    "scrambled-scales": (scales_of_b(scrambled), "wrong scales to the right elements of arg1"),
    "first-block-twice": (visiting(lambda n: [0, *range(n)]), "counts the first block twice"),
    "block-5-skipped": (visiting(lambda n: [k for k in range(n) if k != 5]), "leaves out block 5"),
    "tail-of-4": (visiting(lambda n: range(n // 4 * 4)), "not a multiple of 128", "4 blocks at a time"),
    "crossed-lanes": (lanes_of_b(CROSSED), "2 by 3, 3 by 2"),
    "rotated-lanes": (lanes_of_b(np.roll(np.arange(32), -5)), "lane j + 5"),
    "edge-never-written": (
        only_where(lambda n, h, w, a, b: w >= b.shape[1] // 16 * 16, zeros),
        "column past the last whole tile of 16",
    ),
}
FAULTS["two-faults"] = both(FAULTS["odd-last-block"][0], FAULTS["nibbles"][0]), "nibbles", "odd last block"
BATCH_FAULTS = {
    "batch-stride": (
        reading(batch_stride_of_a),
        "batch after the first",
        "scales of arg1 with the wrong batch stride",
    ),
    "batch-wraps": (scales_of_a(lambda s: s[np.arange(len(s)) % 16]), "from batch n modulo 16"),
    "long-batch": (
        only_where(lambda n, h, w, a, b: n > 0, visiting(lambda n: range(min(n, 8)))),
        "batch after the first",
        "only the first 8 blocks",
    ),
    "batch-tiles": (
        only_where(lambda n, h, w, a, b: (n > 0) & (h >= 16) & (w >= 16), zeros),
        "batch after the first",
    ),
    "first-batch": (
        scales_of_a(lambda s: np.broadcast_to(s[:1], s.shape)),
        "scales of arg0 from the first batch",
    ),
}
ADDEND_FAULTS = {
    "no-addend": (addend_changed(np.zeros_like), "ignores the addend"),
    "addend-row": (addend_changed(lambda c: np.broadcast_to(c[:, :1], c.shape)), "addend from its first row"),
}
