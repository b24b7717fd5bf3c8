"""Tensors on disk: npz, npy, safetensors and GGUF.

Each kind of file lists its arrays as `stored.Stored` records. `fitting` turns those into tensors of the types
that a model wants, and `catalogue` into tensors of the types that the file itself implies.
"""

from tosa_mx.tensor_files.catalogue import Entry, open_tensors, read_inputs
from tosa_mx.tensor_files.kinds import is_tensor_file

__all__ = ["Entry", "is_tensor_file", "open_tensors", "read_inputs"]
