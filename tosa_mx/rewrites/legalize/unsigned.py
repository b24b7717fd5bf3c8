"""Legalizes unsigned integers, by holding their numbers in a wider signed type.

Most operators then need no change. Arithmetic is masked, so that it wraps as unsigned arithmetic does. If a
number leaves the unsigned range in any other way, the run fails. So the signed type only ever holds numbers
of the unsigned type that it replaces.
"""

from collections.abc import Sequence
from dataclasses import replace

from tosa_mx.formats import F32, I8, I16, I32, I64, UI8, UI16, UI32, UI64, FloatFormat, IntFormat
from tosa_mx.ir import Element, FreshNames, Function, Operation, Region, Value, defined_names, element_of
from tosa_mx.rewrites.emitter import with_element
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, Pass, is_ranked, refusal, tensor_type
from tosa_mx.rewrites.legalize.narrowing import holds, require_between, require_fits
from tosa_mx.rewrites.walk import RegionBuilder, Rewrite

SIGNED_TYPE_FOR: dict[Element | None, IntFormat] = {UI8: I32, UI16: I32, UI32: I64, UI64: I64}

# RESCALE has flags that make it read these signed types as unsigned.
_SAME_WIDTH_SIGNED: dict[Element | None, IntFormat] = {UI8: I8, UI16: I16}
_WRAP_AROUND = (
    *("tosa.add", "tosa.sub", "tosa.mul", "tosa.negate", "tosa.bitwise_not", "tosa.logical_left_shift"),
    *("tosa.reduce_sum", "tosa.reduce_product", "tosa.cast"),
)
_PASS_VALUES_THROUGH = ("tosa.gather", "tosa.scatter", "func.call")
# The results of these depend on the width or sign of a type, so a wider type would change them.
_DEPEND_ON_BIT_WIDTH = ("tosa.clz", "tosa.table", "tosa.apply_scale")

Elements = Sequence[Element | None]


def legalize(
    operation: Operation, operand_formats: Elements, result_formats: Elements, emitter: Emitter
) -> bool:
    """Emit the replacement for an operation on unsigned integers, or return False if it needs none.

    `operation` has its new, signed types already. The formats are those that it had before.
    """
    if not (found := [each for each in (*operand_formats, *result_formats) if each in SIGNED_TYPE_FOR]):
        return False
    if operation.name in _DEPEND_ON_BIT_WIDTH:
        raise refusal(f"TOSA does not say what this does to {found[0]}", "cast to a signed type first")
    if len(result_formats) != 1 or not operand_formats:
        return False
    (result_format,) = result_formats
    is_widening = (*operand_formats[:2], result_format) in ((UI16, UI16, I32), (UI32, UI32, I64))
    if operation.name == "tosa.rescale" and len(operand_formats) == 5:
        handler = _rescale
    elif result_format in SIGNED_TYPE_FOR and operation.name in _WRAP_AROUND:
        handler = _wrapped
    elif result_format in SIGNED_TYPE_FOR and _may_leave_the_range(operation, operand_formats, result_format):
        handler = _checked
    elif operation.name == "tosa.mul" and is_widening:
        handler = _signed_product
    else:
        return False
    if not is_ranked(*operation.results, *(each for each in operation.operands if element_of(each))):
        raise refusal(f"{found[0]} needs tensors of known rank here")
    handler(operation, operand_formats, result_format, emitter)
    return True


def with_checked_arguments(body: Region, formats: Elements, function: Function, pass_: Pass) -> Region:
    """Return the body with a range check on each unsigned argument, whose new type admits more numbers."""
    if not any(format in SIGNED_TYPE_FOR for format in formats):
        return body
    builder, checked = RegionBuilder(body, FreshNames(defined_names(body)), {}, 0), {}
    for argument, format in zip(body.arguments, formats, strict=True):
        if isinstance(format, IntFormat) and format in SIGNED_TYPE_FOR and is_ranked(argument):
            entry = Operation("tosa.identity", (argument,), (argument,), offset=function.offset)
            checked[argument.name] = require_fits(argument, format, Emitter(entry, builder, pass_.log))
    rest = Rewrite(pass_.source).region(Region((), body.operations), builder.names, checked, 0)
    for operation in rest.operations:
        builder.keep(operation)
    return Region(body.arguments, builder.live_operations())


def _may_leave_the_range(
    operation: Operation, operand_formats: Elements, result_format: Element | None
) -> bool:
    """Return whether an operation's result needs a range check.

    It does if the operation computes new numbers, or may copy them from an operand that was signed from the
    start.
    """
    if operation.regions or operation.name in _PASS_VALUES_THROUGH:
        return False
    return (
        result_format not in operand_formats
        or SIGNED_TYPE_FOR[result_format] in operand_formats
        or operation.name.startswith("tosa.matmul")
    )


def _checked(
    operation: Operation, operand_formats: Elements, result_format: Element | None, emitter: Emitter
) -> None:
    """Emit an operation, followed by a check that its result is in the range of its unsigned type."""
    assert isinstance(result_format, IntFormat)
    (result,) = operation.results
    raw = emitter.add_copy(operation, result.type, "wide")
    if result_format is UI64 and isinstance(operand_formats[0], FloatFormat):
        # The largest i64 means that the cast saturated.
        emitter.finish(require_between(raw, 0, I64.maximum - 1, I64, emitter), result)
    else:
        emitter.finish(emitter.add_like("identity", require_fits(raw, result_format, emitter)), result)


def _wrapped(
    operation: Operation, operand_formats: Elements, result_format: Element | None, emitter: Emitter
) -> None:
    """Emit an operation whose unsigned result keeps its low bits.

    A cast from a float saturates to ui8 or ui16. Any other cast from a float, and arithmetic on ui64, is
    range-checked instead.
    """
    assert isinstance(result_format, IntFormat)
    (result,), source = operation.results, operand_formats[0]
    if (
        operation.name == "tosa.cast"
        and isinstance(source, FloatFormat)
        and result_format in _SAME_WIDTH_SIGNED
    ):
        number = emitter.cast(emitter.cast(operation.operands[0], F32), I32)  # from a float, a cast saturates
        number = emitter.add_like("maximum", number, emitter.number(0, number))
        emitter.finish(
            emitter.add_like("minimum", number, emitter.number(result_format.maximum, number)), result
        )
    elif operation.name == "tosa.cast" and isinstance(source, IntFormat) and holds(result_format, source):
        emitter.keep(operation)
    elif result_format is UI64 or isinstance(source, FloatFormat):
        _checked(operation, operand_formats, result_format, emitter)
    else:
        wide = emitter.add_copy(operation, result.type, "wide")
        emitter.finish(_low_bits(wide, result_format, emitter), result)
        emitter.record(Change.WRAPS)


def _signed_product(
    operation: Operation, operand_formats: Elements, result_format: Element | None, emitter: Emitter
) -> None:
    """Check the signed product of two unsigned operands of half its width, which overflows to a negative."""
    assert isinstance(result_format, IntFormat)
    (result,) = operation.results
    raw = emitter.add_copy(operation, result.type, "wide")
    emitter.finish(require_between(raw, 0, result_format.maximum, result_format, emitter), result)


def _low_bits(value: Value, format: IntFormat, emitter: Emitter) -> Value:
    return emitter.add_like("bitwise_and", value, emitter.number(format.maximum, value))


def _rescale(
    operation: Operation, operand_formats: Elements, result_format: Element | None, emitter: Emitter
) -> None:
    """Legalize a RESCALE, which takes unsigned numbers as the bits of an i8 or i16, marked by a flag."""
    for flag, element in (("input_unsigned", operand_formats[0]), ("output_unsigned", result_format)):
        if element in SIGNED_TYPE_FOR and element not in _SAME_WIDTH_SIGNED:
            raise refusal(f"TOSA cannot rescale {element}")
        if element in SIGNED_TYPE_FOR and operation.attributes.get(flag) is not True:
            raise refusal(
                f"the type is {element}, but {flag} is false, so the meaning is ambiguous", f"set {flag}"
            )
    operands = tuple(
        _bits(value, old, emitter) for value, old in zip(operation.operands, operand_formats, strict=True)
    )
    narrow, (result,) = replace(operation, operands=operands), operation.results
    if not (isinstance(result_format, IntFormat) and result_format in _SAME_WIDTH_SIGNED):
        emitter.keep(narrow)
        return
    bits = emitter.add_copy(narrow, with_element(result, _SAME_WIDTH_SIGNED[result_format]), "bits")
    emitter.finish(
        _low_bits(emitter.cast(bits, SIGNED_TYPE_FOR[result_format]), result_format, emitter), result
    )


def _bits(value: Value, old: Element | None, emitter: Emitter) -> Value:
    """Return a ui8 or ui16 operand as the i8 or i16 with the same bits. Any other operand is unchanged."""
    if not (isinstance(old, IntFormat) and old in _SAME_WIDTH_SIGNED):
        return value
    data = emitter.builder.constant(value)
    if data and not data.unavailable and data.type == value.type and tensor_type(value).size == 1:
        # A zero point must stay a constant.
        return emitter.constant(with_element(value, _SAME_WIDTH_SIGNED[old]), data.values)
    return emitter.cast(value, _SAME_WIDTH_SIGNED[old])
