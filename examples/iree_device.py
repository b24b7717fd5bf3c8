"""Makes IREE the device of `tosa-mx compare`: --device 'python iree_device.py {model} {inputs} {outputs}'."""

import sys

import numpy as np
from iree import compiler, runtime

DTYPES = {"bf16": "bfloat16", "f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2"}  # The npz has only codes.
flags = sys.argv[4:] or ["--iree-llvmcpu-target-cpu=host"]  # Any further words are the compiler's flags.
binary = compiler.compile_file(sys.argv[1], input_type="tosa", target_backends=["llvm-cpu"], extra_args=flags)
main, npz = runtime.load_vm_flatbuffer(binary, driver="local-sync").main, np.load(sys.argv[2])
inputs = [(npz[name], str(npz[f"__type__{name}"])) for name in npz if name.startswith("arg")]
results = main(*(x.view(next((DTYPES[t] for t in DTYPES if t in type_), x.dtype)) for x, type_ in inputs))
results = results if isinstance(results, tuple | list) else [results]
np.savez(sys.argv[3], **{f"out{index}": result.to_host() for index, result in enumerate(results)})
