"""Emits block-scaled operands: a constant for a weight, and a cast for an activation."""

from collections.abc import Callable, Hashable

import numpy as np

from tosa_mx.checker import byte_size
from tosa_mx.formats import F32, BlockFormat
from tosa_mx.ir import F32_ZERO, Attributes, Constant, Element, Operation, TensorType, Value
from tosa_mx.numerics import Tensor, cast, real_values
from tosa_mx.quantization.summary import Summary
from tosa_mx.rewrites import RegionBuilder, transposition_of, with_element
from tosa_mx.support.diagnostics import counted, quoted
from tosa_mx.support.errors import UsageError


class Operands:
    """Emits the operands of one region's layers. Each is emitted once, however many layers share it."""

    def __init__(
        self, builder: RegionBuilder, scale_rule: str, allow_overflow: bool, summary: Summary
    ) -> None:
        self._builder, self._scale_rule, self._summary = builder, scale_rule, summary
        self._allow_overflow = allow_overflow
        self._made: dict[Hashable, Value] = {}

    def weight(self, value: Value, tensor: Tensor, block: BlockFormat) -> Value:
        mx = cast(tensor, block, scale_rule=self._scale_rule)
        assert mx.scales is not None
        if not self._allow_overflow:
            _require_no_overflow(value.name, tensor, mx)
        codes, scales = mx.data.tobytes(), mx.scales.tobytes()

        def make() -> Value:
            self._summary.float_bytes += byte_size(tensor.type)
            self._summary.block_scaled_bytes += len(codes) * block.value.bits // 8 + len(scales)
            return self._constant(Constant(mx.type, lambda: codes, scales), _derived("mx", value))

        return self._once((mx.type, codes, scales), make)

    def cast(self, value: Value, element: Element) -> Value:
        prefix = "mx" if isinstance(element, BlockFormat) else str(element)
        return self._apply(
            "tosa.cast", value, {"input_unsigned": False}, prefix, with_element(value, element)
        )

    def transpose(self, value: Value) -> Value:
        """Return the value with its last two axes exchanged."""
        perms, transposed = transposition_of(value)
        return self._apply("tosa.transpose", value, {"perms": perms}, "transposed", transposed)

    def zero_point(self) -> Value:
        """Return the zero point that all block-scaled operands share, which is an f32 zero."""
        return self._once(F32_ZERO, lambda: self._constant(F32_ZERO, "zero_point"))

    def _apply(
        self, name: str, value: Value, attributes: Attributes, prefix: str, type_: TensorType
    ) -> Value:
        operation = Operation(name, (value,), (), attributes)
        return self._once(
            (name, value.name, type_), lambda: self._builder.add(operation, _derived(prefix, value), type_)
        )

    def _constant(self, constant: Constant, name: str) -> Value:
        return self._builder.add(Operation("tosa.const", (), (), {"values": constant}), name, constant.type)

    def _once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


def _require_no_overflow(name: str, weight: Tensor, mx: Tensor) -> None:
    """Raise an error if a finite number of the weight is Inf or NaN when its block is decoded to f32."""
    assert isinstance(mx.element, BlockFormat) and mx.scales is not None
    block = mx.element
    # Only a NaN scale, or one so large that the largest element passes the range of f32, can do that.
    may_overflow = ~(
        real_values(Tensor(block.scale, mx.scales)) <= np.float64(F32.largest / block.value.largest)
    )
    if not may_overflow.any():
        return
    in_blocks = (*may_overflow.shape, block.size)
    before = real_values(Tensor(weight.element, weight.data.reshape(in_blocks)[may_overflow]))
    after = cast(
        Tensor(block, mx.data.reshape(in_blocks)[may_overflow], mx.scales[may_overflow][:, None]), F32
    ).data
    if lost := int(np.count_nonzero(np.isfinite(before) & ~np.isfinite(after))):
        raise UsageError(
            f"{counted(lost, 'finite number')} of the weight {quoted(name)} would become Inf or NaN as "
            f"block-scaled {block.value}, by rounding past the range of f32 or by sharing a block with an "
            "Inf or a NaN; leave its layer in float with --keep, or pass --allow-overflow"
        )


def without_repeats(weight: Tensor, other: TensorType) -> Tensor:
    """Return one copy of a matrix that was tiled to the batch of `other`, or else the weight unchanged.

    One copy is enough because MATMUL_T broadcasts it.
    """
    if len(weight.shape) != 3 or other.shape is None or other.shape[:-2] != weight.shape[:1]:
        return weight
    bits = weight.data.view(f"u{weight.data.itemsize}")
    is_tiled = all(np.array_equal(matrix, bits[0]) for matrix in bits[1:])
    return Tensor(weight.element, weight.data[:1]) if is_tiled else weight


def _derived(prefix: str, value: Value) -> str:
    return f"{prefix}_{value.name.replace('#', '_')}"
