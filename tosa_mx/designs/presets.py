"""The designs that have a name, each written as a document. docs/designs.md has the libraries' versions.

These encoders were also compared bit for bit with a design, but have no preset. Unless it is said otherwise,
each rounds to nearest even, keeps -0 and clamps the scale.

- triton 3.9's `MXFP4Tensor` has no scale, and takes anything within 5e-7 of a tie for a tie.
- NVIDIA modelopt 0.49 uses rceil, by an f32 log2. In fp4, ties go toward zero and +0 gives -0. NaN gives
  scale byte 0, and Inf gives 254, or 0 in fp4.
- compressed-tensors 0.21 steps the scale at a significand of 1.75, even in fp8. A maximum of 1.75 * 2^127 or
  more gives byte 127 and zeros. In fp4, -0 gives +0. NaN and Inf give byte 127.
- AMD Quark 0.13's `downcast_to_mxfp_torch` uses rceil, with at least byte 1 unless the ratio is zero. In fp4,
  ties go away from zero. NaN gives byte 0, and Inf gives 255.
- MX-for-FPGA's RTL at afb8f78 encodes bf16 by the floor rule, but its byte is 7 too low in E4M3 and 15 too
  low in E5M2. Its mxint8 stops at -127. In fp8, it ignores NaN and Inf.
"""

from typing import Any

Document = dict[str, Any]


def _torchao(rule: str, byte_0: str = "2^-126", **arithmetic: str) -> Document:
    return {
        "scale_rule": rule,
        **arithmetic,
        "encode": {"scale_meanings": {"0": byte_0}},
        "decode": {"scale_type": "result"},
    }


def _tensor_core(bits: int, group: int, type_: str, lowest_alignment: int) -> Document:
    """Return the step of NVIDIA's tensor cores: align a group and the total, cut them, add, and cut again."""
    return {
        **{"sum": "aligned", "bits": bits, "group": group, "lowest_alignment": lowest_alignment},
        **{"type": type_, "rounding": "toward-zero", "overflow": "infinity", "zero": "positive"},
    }


def _only(accumulators: dict[str, Document]) -> Document:
    """Return a design that leaves the sum open for every dot product that no glob matches."""
    # A narrower result is a cast of the f32 one.
    tables = {glob: table | {"result_rounding": "ties-even"} for glob, table in accumulators.items()}
    return {"accumulator": {"sum": "any", **tables}}


_FP8, _FP4 = "*f8E*f8E*-to-*", "*f4E*f4E*-to-*"
_FUSED_MULTIPLY_ADD = {"sum": "sequence", "type": "f32", "zero": "ieee"}
_HOPPER_FP8 = _tensor_core(13, 32, "e8m13", -133)
_CDNA3_FP8 = {
    **{"sum": "aligned", "group": 1, "bits": 32, "cut": "downward", "lowest_alignment": -126},
    **{"total_bits": 24, "total_reach": 25, "sum_through": "e8m31", "type": "f32"},
    "terms": {
        **{"length": 16, "sum": "aligned", "bits": 24, "cut": "downward", "type": "exact"},
        "terms": {"length": 16, "interleave": 2, "sum": "aligned", "bits": 24, "type": "exact"},
    },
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
    # Hopper's instructions take no scales, so these are the kernels that apply them, as recorded on an H100.
    "hopper": _only(
        {
            _FP8: _FUSED_MULTIPLY_ADD
            | {"scale_sum": "f32", "terms": {"length": 32, **_HOPPER_FP8, "apply_scales": "both"}},
            "*int8*int8-to-*": _FUSED_MULTIPLY_ADD | {"terms": {"length": 32, "apply_scales": "a-then-b"}},
            _FP4: _tensor_core(25, 16, "f32", -133) | {"operands": "bf16", "lowest_scale": "zero"},
        }
    ),
    # The rest are single instructions, whose total stays in the unit. Only Blackwell's take scales.
    "hopper-wgmma": _only({_FP8: _HOPPER_FP8}),
    "ada": _only({_FP8: _tensor_core(13, 16, "e8m13", -132)}),
    "blackwell": _only(
        {
            _FP4: _tensor_core(35, 64, "f32", -139) | {"presum": 16, "align_to": "scales"},
            "*f?E*f?E*-to-*": _tensor_core(25, 32, "f32", -133),
        }
    ),
    "cdna3": _only({_FP8: _CDNA3_FP8}),
}
