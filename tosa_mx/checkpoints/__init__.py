"""Converts files of tensors and whole checkpoints.

`convert` runs the steps: `planning` decides what becomes of each tensor, `refusals` checks that plan, and
`casting` carries it out. For a folder, `declaring` picks the layout and the configuration, `side_files` picks
the other files, and `folder` writes them all. `architectures`, `compressed_tensors` and `llama_cpp` hold what
loaders need.
"""

from tosa_mx.checkpoints.convert import convert_tensors
from tosa_mx.checkpoints.planning import FilePlan, Request, ResultFormat
