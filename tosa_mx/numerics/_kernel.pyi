from tosa_mx.numerics.tensor import Array

_Fields = tuple[int, ...]

def instruction_sets() -> tuple[str, ...]: ...
def quantise(
    variant: int, plain: int, format: _Fields, rule: _Fields, data: Array, codes: Array, scales: Array, /
) -> None: ...
def dequantise(
    variant: int, plain: int, format: _Fields, table: Array, data: Array, codes: Array, scales: Array, /
) -> None: ...
def cast(
    variant: int,
    source: int,
    to: int,
    format: _Fields,
    keeps_nan_sign: bool,
    table: Array,
    data: Array,
    results: Array,
    /,
) -> None: ...
def dot_products(
    variant: int,
    unit: tuple[object, ...],
    length: int,
    stride: int,
    a: Array,
    a_scales: Array,
    b: Array,
    b_scales: Array,
    addends: Array | None,
    results: Array,
    /,
) -> None: ...
