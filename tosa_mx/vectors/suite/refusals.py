"""The cases whose models are invalid."""

from collections.abc import Iterator
from dataclasses import dataclass

from tosa_mx.designs import LANE_COUNT, CastKind, Conversion, Shape, short_name
from tosa_mx.formats import BF16, F4E2M1FN, F8E4M3FN, F8E5M2, F16, F32, I8, I32, MX
from tosa_mx.ir import Element, TensorType
from tosa_mx.numerics import Tensor
from tosa_mx.spec import Target
from tosa_mx.vectors.suite.models import Graph, graph_of, zeros_of
from tosa_mx.vectors.suite.targets import allows, smallest_target


@dataclass(frozen=True)
class RefusalCase:
    """A case whose model must be refused."""

    name: str
    purpose: str
    graph: Graph
    relative: Conversion  # the valid conversion that it is a corruption of
    lacks: str | None = None  # the extension that its target is without

    @property
    def target(self) -> Target:
        whole = smallest_target(self.relative)
        extensions = [name for name in whole.extensions or () if name != self.lacks]
        return Target(
            spec_version=whole.spec_version, level=whole.level, profiles=whole.profiles, extensions=extensions
        )

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {name: zeros_of(type_) for name, type_ in self.graph.inputs.items()}

    def suits(self, target: Target) -> bool:
        if self.lacks is None:
            return allows(target, self.relative)
        # An implementation that has the extension is not asked to do without it.
        return self.lacks not in (target.extensions or ())


def refusals() -> Iterator[RefusalCase]:
    def cast(shape: Shape, source: Element, result: Element, unsigned: bool = False) -> Graph:
        types = {"arg0": TensorType(shape, source)}, {"out0": TensorType(shape, result)}
        return Graph("tosa.cast", {"input_unsigned": unsigned}, *types)

    valid: Shape = (2, LANE_COUNT)
    # Each holds a whole number of blocks in all, so that only a test of the last dimension finds it.
    ragged = {CastKind.ENCODE: (LANE_COUNT, 33), CastKind.DECODE: (2, 48)}
    for value, block in MX.items():
        name = short_name(block)
        encode, decode = Conversion(CastKind.ENCODE, F32, value), Conversion(CastKind.DECODE, value, F32)
        for row in (encode, decode):
            yield RefusalCase(f"refuse-{row.name}-rank-0", "a scalar has no block", graph_of(row, ()), row)
            purpose = f"a last dimension of {ragged[row.kind][-1]} is not a whole number of blocks"
            yield RefusalCase(f"refuse-{row.name}-ragged", purpose, graph_of(row, ragged[row.kind]), row)
        purpose = "only one side may be block-scaled"
        yield RefusalCase(f"refuse-{name}-to-{name}", purpose, cast(valid, block, block), encode)
        purpose = "the other side must be a float"
        yield RefusalCase(f"refuse-i8-to-{name}", purpose, cast(valid, I8, block), encode)
        yield RefusalCase(f"refuse-{name}-to-i32", purpose, cast(valid, block, I32), decode)
    row = Conversion(CastKind.ENCODE, F32, F4E2M1FN, deprecated=True)
    purpose = "33 is not a whole number of blocks"
    yield RefusalCase(f"refuse-{row.name}-ragged", purpose, graph_of(row, ragged[row.kind]), row)
    purpose = "input_unsigned needs an integer input"
    yield RefusalCase(
        "refuse-unsigned-f32-to-f16",
        purpose,
        cast(valid, F32, F16, True),
        Conversion(CastKind.PLAIN, F32, F16),
    )
    rows = [Conversion(CastKind.ENCODE, F32, value) for value in MX]
    rows += [Conversion(CastKind.DECODE, F4E2M1FN, result) for result in (BF16, F8E4M3FN, F8E5M2)]
    needing = {
        extension: row for row in reversed(rows) for extension in smallest_target(row).extensions or ()
    }
    for extension, row in sorted(needing.items()):
        purpose = f"the module's target lacks the extension {extension}"
        yield RefusalCase(
            f"refuse-{row.name}-without-{extension}", purpose, graph_of(row, valid), row, extension
        )
