"""The part of `tools.fuzz` that tries the outputs of `compare --device`."""

import shlex
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tools.fuzz_tensors import SMALL, unzipped

if TYPE_CHECKING:
    from tosa_mx.ir import Model

# Every result is an output, so that each comparison runs the device once.
_MODEL = """
!x = tensor<1x32xf32>
!mx = tensor<1x32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
func.func @main(%x: !x) -> (!mx, tensor<1x32xbf16>, tensor<1x32xi8>, tensor<1x32xi1>, tensor<1x1xf32>) {
  %0 = tosa.cast %x : (!x) -> !mx
  %1 = tosa.cast %0 : (!mx) -> tensor<1x32xbf16>
  %2 = tosa.cast %x : (!x) -> tensor<1x32xi8>
  %3 = tosa.equal %x, %x : (!x, !x) -> tensor<1x32xi1>
  %4 = tosa.reduce_sum %x axis(1) : (!x) -> tensor<1x1xf32>
  return %0, %1, %2, %3, %4 : !mx, tensor<1x32xbf16>, tensor<1x32xi8>, tensor<1x32xi1>, tensor<1x1xf32>
}"""
_INPUT = np.linspace(-4, 5, 32, dtype=np.float32)[None]


@cache
def _model() -> "Model":
    from tosa_mx import parse

    return parse(_MODEL)


def exercise_device(outputs: Path) -> None:
    """Judge a device that writes this file, and make both forms of the report."""
    from tosa_mx import compare

    command = f"cp {shlex.quote(str(outputs))} {{outputs}}"
    report = compare(_model(), inputs=[_INPUT], device=command, max_tensor_bytes=SMALL)
    str(report)
    report.json()


def device_seeds(scratch: Path) -> Iterator[bytes]:
    """Yield the right outputs as `run` writes them, and again as bare arrays of several dtypes."""
    from tosa_mx import save
    from tosa_mx.cli.main import main

    model, inputs, path = scratch / "model.mlir", scratch / "inputs.npz", scratch / "outputs.npz"
    save(_model(), model)
    np.savez(inputs, x=_INPUT)
    assert main(["run", str(model), str(inputs), "-o", str(path)]) == 0
    yield from (path.read_bytes(), unzipped(path.read_bytes()))
    with np.load(path) as stored:
        bare: dict[str, Any] = {name: stored[name] for name in stored.files if not name.startswith("__")}
    for name, array in bare.items():
        for dtype in (array.dtype, "f2", ">f8", "i8", "u1", "?", "c8"):
            changed: Any = np.resize(_INPUT, array.shape).astype(dtype)
            np.savez(path, **bare | {name: changed})
            yield unzipped(path.read_bytes())
