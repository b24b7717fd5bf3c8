"""The cases whose models are invalid."""

from collections.abc import Iterator
from dataclasses import dataclass

from tosa_mx.designs import LANE_COUNT, CastKind, Conversion, Shape, short_name
from tosa_mx.formats import BF16, F4E2M1FN, F8E4M3FN, F8E5M2, F16, F32, I8, I32, MX
from tosa_mx.ir import Element, TensorType
from tosa_mx.spec import Target
from tosa_mx.vectors.suite.models import Graph, cast_graph
from tosa_mx.vectors.suite.targets import allows, smallest_target


@dataclass(frozen=True)
class RefusalCase:
    """A case whose model must be refused."""

    name: str
    purpose: str
    graph: Graph
    conversion: Conversion  # the valid conversion from which the invalid one was made
    missing_extension: str | None = None  # the extension that is left out of its target

    @property
    def target(self) -> Target:
        whole = smallest_target(self.conversion)
        extensions = [name for name in whole.extensions or () if name != self.missing_extension]
        return Target(
            spec_version=whole.spec_version, level=whole.level, profiles=whole.profiles, extensions=extensions
        )

    def suits(self, target: Target) -> bool:
        if self.missing_extension is None:
            return allows(target, self.conversion)
        # An implementation that has the extension is not asked to do without it.
        return self.missing_extension not in (target.extensions or ())


def refusals() -> Iterator[RefusalCase]:
    def cast(shape: Shape, source: Element, result: Element, unsigned: bool = False) -> Graph:
        types = {"arg0": TensorType(shape, source)}, {"out0": TensorType(shape, result)}
        return Graph("tosa.cast", {"input_unsigned": unsigned}, *types)

    valid_shape: Shape = (2, LANE_COUNT)
    # Each shape's size is a multiple of a block, so only a test of the last dimension finds the error.
    ragged = {CastKind.ENCODE: (LANE_COUNT, 33), CastKind.DECODE: (2, 48)}
    for value, block in MX.items():
        name = short_name(block)
        encode, decode = Conversion(CastKind.ENCODE, F32, value), Conversion(CastKind.DECODE, value, F32)
        for base in (encode, decode):
            yield RefusalCase(
                f"refuse-{base.name}-rank-0", "a scalar has no block", cast_graph(base, ()), base
            )
            purpose = f"a last dimension of {ragged[base.kind][-1]} is not a whole number of blocks"
            yield RefusalCase(
                f"refuse-{base.name}-ragged", purpose, cast_graph(base, ragged[base.kind]), base
            )
        purpose = "only one side may be block-scaled"
        yield RefusalCase(f"refuse-{name}-to-{name}", purpose, cast(valid_shape, block, block), encode)
        purpose = "the other side must be a float"
        yield RefusalCase(f"refuse-i8-to-{name}", purpose, cast(valid_shape, I8, block), encode)
        yield RefusalCase(f"refuse-{name}-to-i32", purpose, cast(valid_shape, block, I32), decode)
    base = Conversion(CastKind.ENCODE, F32, F4E2M1FN, deprecated=True)
    purpose = "33 is not a whole number of blocks"
    yield RefusalCase(f"refuse-{base.name}-ragged", purpose, cast_graph(base, ragged[base.kind]), base)
    purpose = "input_unsigned needs an integer input"
    base = Conversion(CastKind.PLAIN, F32, F16)
    yield RefusalCase(f"refuse-unsigned-{base.name}", purpose, cast(valid_shape, F32, F16, True), base)
    bases = [Conversion(CastKind.ENCODE, F32, value) for value in MX]
    bases += [Conversion(CastKind.DECODE, F4E2M1FN, result) for result in (BF16, F8E4M3FN, F8E5M2)]
    base_by_extension = {
        extension: base for base in reversed(bases) for extension in smallest_target(base).extensions or ()
    }
    for extension, base in sorted(base_by_extension.items()):
        purpose = f"the module's target lacks the extension {extension}"
        yield RefusalCase(
            f"refuse-{base.name}-without-{extension}", purpose, cast_graph(base, valid_shape), base, extension
        )
