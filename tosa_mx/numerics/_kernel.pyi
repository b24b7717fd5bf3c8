from tosa_mx.numerics.tensor import Array

_Fields = tuple[int, ...]

def instruction_sets() -> tuple[str, ...]: ...
def quantise(
    variant: int, plain: int, format: _Fields, rule: _Fields, data: Array, codes: Array, scales: Array, /
) -> None: ...
def dequantise(
    variant: int, plain: int, format: _Fields, table: Array, data: Array, codes: Array, scales: Array, /
) -> None: ...
