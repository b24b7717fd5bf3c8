"""Makes IREE the device of `tosa-mx compare`: --device 'python iree_device.py {model} {inputs} {outputs}'."""

import sys

import numpy as np
from iree import compiler, runtime

model, inputs, outputs = sys.argv[1:]
flags = ["--iree-llvmcpu-target-cpu=host"]
binary = compiler.compile_file(model, input_type="tosa", target_backends=["llvm-cpu"], extra_args=flags)
arguments = [array for name, array in np.load(inputs).items() if name.startswith("arg")]
results = runtime.load_vm_flatbuffer(binary, driver="local-sync").main(*arguments)
results = results if isinstance(results, tuple | list) else [results]
np.savez(outputs, **{f"out{index}": result.to_host() for index, result in enumerate(results)})
