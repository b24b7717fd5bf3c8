"""The peak memory of `tosa-mx convert` on a real checkpoint, to MXFP4 and back."""

import importlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import TOSA_MX, Row, process_cost
from tosa_mx.tensor_files import open_tensors
from tosa_mx.tensor_files.stored import storage_bytes

CHECKPOINT = "distilbert/distilgpt2"


def rows() -> Iterator[Row]:
    try:
        hub = importlib.import_module("huggingface_hub")
    except ImportError:
        raise SystemExit("this benchmark downloads a checkpoint: pip install huggingface_hub") from None
    source = Path(hub.hf_hub_download(CHECKPOINT, "model.safetensors"))
    with open_tensors(source) as entries:
        budget = (3 * max(storage_bytes(entry.type) for entry in entries.values()) + 150e6) / 2**20
    with tempfile.TemporaryDirectory() as folder:
        for work, to in (("to MXFP4", "f4E2M1FN"), ("back to f32", "f32")):
            output = Path(folder, f"{to}.safetensors")
            peak = process_cost([*TOSA_MX, "convert", source, "-o", output, "--to", to], repeats=1).peak_mib
            yield Row(f"`convert` distilgpt2 {work}", peak, "3 largest tensors + 150 MB", budget, 1.0, "MiB")
            source = output
