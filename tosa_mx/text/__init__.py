"""Reads and writes MLIR text. Nothing else imports lark."""

from tosa_mx.text.reader import read_text
from tosa_mx.text.writer import generic_omissions, write_in_chunks, write_text
