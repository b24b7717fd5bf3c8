"""Stores a case as `$readmemh` files, with no model."""

from collections.abc import Sequence
from pathlib import Path

from tosa_mx.numerics import Tensor
from tosa_mx.vectors.suite.cases import Case, ValidCase
from tosa_mx.vectors.suite.forms import Form, WordFormat
from tosa_mx.vectors.suite.hex_files import read_hex, write_hex
from tosa_mx.vectors.suite.layout import Layout, Role, side_of

_SIZES_FILE = "shape.hex"  # a bench reads no manifest, so this tells it how the words make up rows


class HexLayout(Layout):
    name = "hex"
    results_file = "outputs.hex"

    def holds(self, case: Case) -> bool:
        return isinstance(case, ValidCase)  # with no model, there is nothing to refuse

    def file_names(self, form: Form | None) -> set[str]:
        if form is None:
            return set()
        return {*_files("inputs", form), "expected.hex", *([_SIZES_FILE] if form.bench_sizes() else [])}

    def read(self, folder: Path, role: Role, form: Form) -> Sequence[Tensor]:
        return [read_hex(folder / name, format) for name, format in _files(role, form).items()]

    def write(self, folder: Path, role: Role, form: Form, tensors: Sequence[Tensor]) -> None:
        for (name, format), tensor in zip(_files(role, form).items(), tensors, strict=True):
            write_hex(folder / name, format, tensor)

    def write_description(self, folder: Path, case: Case, form: Form, operands: Sequence[Tensor]) -> None:
        if lines := [f"{size:08x} // {meaning}\n" for meaning, size in form.bench_sizes().items()]:
            (folder / _SIZES_FILE).write_bytes("".join(lines).encode())


def _files(role: Role, form: Form) -> dict[str, WordFormat]:
    """Return the files of a role. An operand's file is named by the form, and the result's by the role."""
    side = side_of(role)
    formats = form.word_formats(side).items()
    return {f"{name if side == 'operand' else role}.hex": format for name, format in formats}
