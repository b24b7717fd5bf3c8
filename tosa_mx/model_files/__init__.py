"""Loads, saves and converts models, as MLIR text or as flatbuffers.

Text needs lark and flatbuffers need numpy, so each reader and writer is imported only when it is used.
"""

from tosa_mx.model_files.convert import convert_model, save, tolerated_errors
from tosa_mx.model_files.reading import load, load_chunks, parse
