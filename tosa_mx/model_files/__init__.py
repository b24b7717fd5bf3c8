"""Loads and saves models, as MLIR text or as flatbuffers.

Text needs lark and flatbuffers need numpy, so each reader and writer is imported only when it is used.
"""

from tosa_mx.model_files.reading import load, load_chunks, parse
from tosa_mx.model_files.writing import (
    as_warning,
    inlined,
    names_flatbuffer,
    save,
    tolerated_errors,
    write_model,
)
