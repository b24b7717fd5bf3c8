"""Signs off mxfp4_dot.sv under cocotb and Icarus Verilog, one instruction at a time.

python examples/dot_product/sign_off.py DESIGN [PARAMETER=VALUE ...]
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import FallingEdge
from cocotb_tools.runner import get_results, get_runner
from numpy.typing import NDArray

import tosa_mx
from tosa_mx import packing


def words(operand: tosa_mx.BlockScaled) -> list[int]:
    """Return each row of a one-block operand as the unit reads it: the scale, then lanes 31 to 0."""
    rows = zip(operand.values[0], operand.scales[0, :, 0].tolist(), strict=True)
    return [scale << 128 | int.from_bytes(packing.pack(codes, 4), "little") for codes, scale in rows]


@cocotb.test()
async def sign_off(dut: Any) -> None:
    Clock(dut.clock, 2).start()
    dut.first.value = 1
    await FallingEdge(dut.clock)

    @resume  # This lets `verify`, which is ordinary code, wait for the simulator.
    async def instruction(a: tosa_mx.BlockScaled, b: tosa_mx.BlockScaled, c: NDArray[np.float32]) -> Any:
        rows, columns, addends = words(a), words(b), c.view(np.uint32)
        totals = np.empty_like(addends)
        for _, h, w in np.ndindex(c.shape):
            dut.a.value, dut.b.value, dut.addend.value = rows[h], columns[w], int(addends[0, h, w])
            await FallingEdge(dut.clock)
            totals[0, h, w] = dut.total.value.to_unsigned()
        return totals.view(np.float32)

    conversion = "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32"
    report = await bridge(tosa_mx.verify)(
        instruction, conversion, os.environ["DESIGN"], length=32, addend=True
    )
    assert report, str(report)


if __name__ == "__main__":
    design, *settings = sys.argv[1:]
    runner = get_runner("icarus")
    with TemporaryDirectory() as folder:
        runner.build(
            sources=[Path(__file__).with_name("mxfp4_dot.sv")],
            hdl_toplevel="mxfp4_dot",
            parameters=dict(setting.split("=") for setting in settings),
            build_dir=folder,
        )
        results = runner.test("sign_off", "mxfp4_dot", extra_env={"DESIGN": str(Path(design).resolve())})
        tests, failures = get_results(results)
    sys.exit(0 if tests and not failures else 1)
