"""Reads and writes `.tosa` files, by way of records: dictionaries that follow the schema's tables."""

from tosa_mx.flatbuffer.reader import read_flatbuffer
from tosa_mx.flatbuffer.schema import VERSION_ANNOTATION
from tosa_mx.flatbuffer.writer import omissions, write_flatbuffer
