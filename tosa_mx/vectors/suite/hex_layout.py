"""A case as `$readmemh` files, with no model."""

from pathlib import Path

from tosa_mx.designs import LANE_COUNT, CastKind, Conversion, Shape
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.formats import F32, NumberFormat
from tosa_mx.numerics import Tensor
from tosa_mx.vectors.suite.cases import Case
from tosa_mx.vectors.suite.dot_cases import DotForm, DotVectors
from tosa_mx.vectors.suite.hex_files import read_hex, write_hex
from tosa_mx.vectors.suite.layout import Layout, Role, side_of
from tosa_mx.vectors.suite.refusals import RefusalCase


class HexLayout(Layout):
    name = "hex"
    dot_files = frozenset({"shape.hex", "arg0.hex", "arg1.hex", "expected.hex"})

    def holds(self, case: Case) -> bool:
        """There is no model here to refuse."""
        return not isinstance(case, RefusalCase)

    def files(self, conversion: Conversion | None, shape: Shape, constant: bool) -> set[str]:
        return {"inputs.hex", "expected.hex"}

    def path(self, folder: Path, role: Role) -> Path:
        return folder / f"{role}.hex"

    def read(self, folder: Path, role: Role, conversion: Conversion, shape: Shape) -> Tensor:
        return read_hex(self.path(folder, role), conversion, side_of(role), shape)

    def write(self, folder: Path, role: Role, conversion: Conversion, tensor: Tensor) -> None:
        write_hex(self.path(folder, role), conversion, side_of(role), tensor)

    def operand_role(self, constant: bool) -> Role:
        return "inputs"

    def write_dot(self, folder: Path, case: DotVectors, operands: DotOperands) -> None:
        """A bench reads no manifest, so `shape.hex` tells it how the blocks make rows."""
        form = case.form(operands)
        for name, operand in zip(form.graph.inputs, operands, strict=True):
            write_hex(folder / f"{name}.hex", _decoding(operand.format), "operand", operand)
        sizes = {
            "rows of arg0": form.height,
            "rows of arg1": form.width,
            "blocks in a row": form.length // LANE_COUNT,
        }
        lines = (f"{size:08x} // {meaning}\n" for meaning, size in sizes.items())
        (folder / "shape.hex").write_bytes("".join(lines).encode())

    def read_dot(self, folder: Path, form: DotForm) -> DotOperands:
        def operand(name: str, format: NumberFormat, rows: int) -> Tensor:
            return read_hex(folder / f"{name}.hex", _decoding(format), "operand", (1, rows, form.length))

        return DotOperands(
            operand("arg0", form.product.a, form.height), operand("arg1", form.product.b, form.width)
        )


def _decoding(format: NumberFormat) -> Conversion:
    return Conversion(CastKind.DECODE, format, F32)
