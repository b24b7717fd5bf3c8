"""Passes that turn one model into another.

Each is a `walk.Rewrite`. All of them except legalizing need a model that has been checked.
"""

from tosa_mx.rewrites.cut import cut_graph, inlined_graph, uses_variables, whole_graph
from tosa_mx.rewrites.emitter import BaseEmitter, retyped, transposition_of, with_element
from tosa_mx.rewrites.inline import inline_calls
from tosa_mx.rewrites.legalize import legalize_model
from tosa_mx.rewrites.shapes import with_input_shapes
from tosa_mx.rewrites.upgrade import upgrade_model
from tosa_mx.rewrites.walk import RegionBuilder, Rewrite
