"""Lays out plain text in columns."""

from collections.abc import Sequence

from tosa_mx.support.diagnostics import printable


def render_table(rows: Sequence[Sequence[str]], alignment: str) -> str:
    """Return the rows as columns of text. `alignment` has `<` or `>` for each column.

    Cells may come from a file, so unprintable characters in them are escaped.
    """
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(alignment, widths, strict=True))
    return "\n".join(layout.format(*row).rstrip() for row in cells)
