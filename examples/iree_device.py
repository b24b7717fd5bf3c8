"""Makes IREE the device of `tosa-mx compare`: --device 'python iree_device.py {model} {inputs} {outputs}'."""

import sys

import numpy as np
from iree import compiler, runtime

model, inputs, outputs = sys.argv[1:4]
flags = sys.argv[4:] or ["--iree-llvmcpu-target-cpu=host"]  # Any further words are the compiler's flags.
binary = compiler.compile_file(model, input_type="tosa", target_backends=["llvm-cpu"], extra_args=flags)
stored = [array for name, array in np.load(inputs).items() if name.startswith("arg")]
arguments = [array.view("bfloat16") if array.dtype == np.uint16 else array for array in stored]
results = runtime.load_vm_flatbuffer(binary, driver="local-sync").main(*arguments)
results = results if isinstance(results, tuple | list) else [results]
np.savez(outputs, **{f"out{index}": result.to_host() for index, result in enumerate(results)})
