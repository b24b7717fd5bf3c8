"""Writes the compiled kernel's core as C that a testbench can link."""

from tosa_mx.c_model.writing import write_c_model
