"""The designs that have a name, each written as a document. docs/designs.md has the libraries' versions."""

from typing import Any

Document = dict[str, Any]


def _torchao(rule: str, byte_0: str = "2^-126", **arithmetic: str) -> Document:
    return {
        "scale_rule": rule,
        **arithmetic,
        "encode": {"scale_meanings": {"0": byte_0}},
        "decode": {"scale_type": "result"},
    }


PRESETS: dict[str, Document] = {
    "tosa": {},
    # OCP MX 1.0 does not say what the scale of these blocks is, and lets mxint8 leave -2 unused.
    # It leaves the order and precision of a dot product's sum to the implementation.
    "ocp": {
        "scale_rule": "floor",
        "zero_block_scale": "any",
        "nan_scale": "any",
        "infinity_scale": "any",
        "encode": {"integer_range": "any"},
        "accumulator": {"sum": "any"},
    },
    "torchao-floor": _torchao("floor"),
    "torchao-ceil": _torchao("ceil"),
    "torchao-even": _torchao("even"),
    "torchao-rceil": _torchao("rceil", "2^0", ratio_type="f32", log2_type="f32", log2_of="ratio"),
    "gfloat": {"scale_rule": "floor", "infinity_scale": 254},  # given float64, as its examples are
    # gguf and mlx leave blocks with NaN or Inf to the processor's cast of those to an integer.
    "gguf": {
        "scale_rule": "floor",
        "log2_type": "f32",
        "below_lowest": "wraps",
        "nan_scale": "any",
        "infinity_scale": "any",
        "encode": {"rounding": "ties-toward-zero", "negative_zero": "lost", "finite_products": True},
        "decode": {"negative_zero": "lost-on-zero", "scale_meanings": {"255": "2^128"}},
    },
    "mlx": {
        "scale_rule": "rceil",
        "ratio_type": "input",
        "below_lowest": "wraps",
        "clamped_elements": "unclamped",
        "nan_scale": "any",
        "infinity_scale": "any",
        "decode": {"scale_type": "result"},
        **{
            f"{source}-to-mxf4E2M1FN": {"results_through": source, "negative_zero": "lost-on-zero"}
            for source in ("f32", "bf16", "f16")
        },
    },
    "microxcaling": {  # with round="even"
        "scale_rule": "floor",
        "log2_type": "f32",
        "above_highest": "nan",
        "infinity_scale": 255,
        "encode": {
            "results_through": "f32",
            "half_added_in": "f32",
            "negative_zero": "lost-on-zero",
            "integer_range": "symmetric",
        },
        "*-to-mxint8": {"zero_block_scale": 1},
    },
}
