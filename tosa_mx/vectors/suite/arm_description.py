"""The tolerances in `desc.json`, by which Arm's `tosa_verify` judges a test."""

from typing import Any

from tosa_mx.designs import CastKind, Conversion, Shape
from tosa_mx.formats import BOOL, F8E4M3FN, F8E8M0FNU, MXINT8, FloatFormat, NumberFormat
from tosa_mx.tensor_files import ARM_VERSION
from tosa_mx.vectors.suite.forms import DotForm, ValidForm

_OTHER_DATA = -1  # in place of a test set's number


def compliance(form: ValidForm) -> dict[str, Any]:
    """Return the tolerances of a case, in the terms of `tosa_verify`."""
    rules = _dot_rules(form) if isinstance(form, DotForm) else _cast_rules(form.conversion, form.shape)
    return {"compliance": {"version": ARM_VERSION, "tensors": rules}}


def _cast_rules(conversion: Conversion, shape: Shape) -> dict[str, Any]:
    result = conversion.result
    rule: dict[str, Any] = {"mode": "EXACT", "data_type": _data_type(result), "shape": shape}
    rules = {"out0": rule}
    if conversion.kind is CastKind.ENCODE:
        block, scale = conversion.block, "out1" if conversion.deprecated else "out0_scale"
        common = {"mode": "ULP", "block_size": block.size, "ulp_info": {"ulp": 1.0}}
        rules[scale] = {**common, "data_type": _data_type(block.scale), "shape": block.scale_shape(shape)}
        rule |= common | {"scale_tensor_name": scale, "ulp_info": {"ulp": 2.0 if result is F8E4M3FN else 1.0}}
    elif conversion.kind is CastKind.DECODE:
        rule |= {"mode": "FROM_BLOCK"} | ({"block_size": conversion.lanes} if conversion.deprecated else {})
    elif isinstance(result, FloatFormat):
        toward_zero = {"ulp_lower": 1.0} if isinstance(conversion.source, FloatFormat) else {}
        rule |= {"mode": "ULP", "ulp_info": {"ulp": 0.5, **toward_zero}}
    return rules


def _dot_rules(form: DotForm) -> dict[str, Any]:
    # The variance is limited only on the test sets, but `tosa_verify` always tests it. So other data
    # gets a limit that it cannot exceed.
    limits = form.limits
    info = {
        "s": _OTHER_DATA if form.test_set is None else form.test_set,
        "ksb": form.length,
        "abs_bound": limits.absolute,
        "variance_error_bound": limits.absolute**2 if form.test_set is None else limits.variance,
    }
    rule = {"mode": "DOT_PRODUCT", "data_type": _data_type(form.conversion.result), "shape": form.shape}
    return {"out0": rule | {"dot_product_info": info}}


def _data_type(format: NumberFormat) -> str:
    if named := {BOOL: "BOOL", MXINT8: "MXINT8", F8E8M0FNU: "FP8UE8M0"}.get(format):
        return named
    if not isinstance(format, FloatFormat):
        return f"INT{format.bits}"
    return format.name.upper().removesuffix("FN").replace("F", "FP" if format.name[0] == "f" else "F")
