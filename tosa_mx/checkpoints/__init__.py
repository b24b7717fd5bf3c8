"""Converts files of tensors and whole checkpoints, so that the program that loads them reads them rightly."""

from tosa_mx.checkpoints.convert import convert_tensors
from tosa_mx.checkpoints.planning import FilePlan, Request, ResultFormat
