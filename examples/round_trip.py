"""Check and run round_trip.mlir as a user would, then show what MXFP4 did to real weights."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent


def tosa_mx(*arguments: str) -> None:
    print(f"\n$ tosa-mx {' '.join(arguments)}", flush=True)
    subprocess.run([sys.executable, "-m", "tosa_mx", *arguments], cwd=HERE, check=True)


with tempfile.TemporaryDirectory() as folder:
    output = str(Path(folder, "outputs.npz"))
    tosa_mx("check", "round_trip.mlir")
    tosa_mx("run", "round_trip.mlir", "weights.npz", "-o", output)
    with np.load(HERE / "weights.npz") as inputs, np.load(output) as outputs:
        weights, restored = inputs["weights"], outputs["restored"]
        codes, scale = outputs["mx"], int(outputs["mx_scale"][0, 0])

print(f"\nThe first block has the scale byte {scale}, which is 2^{scale - 127}. It starts:")
print("  weight  ", *(f"{value:7.4f}" for value in weights[0, :8]))
print("  code    ", *(f"{code:#7x}" for code in codes[0, :8]))
print("  restored", *(f"{value:7.4f}" for value in restored[0, :8]))
noise = np.sum((weights - restored) ** 2)
print(f"Signal to quantisation noise: {10 * np.log10(np.sum(weights**2) / noise):.1f} dB")
