"""Rewrites a block-scaled model as plain TOSA 1.0 with the same numerics. See `docs/lowering.md`.

- A block-scaled constant becomes its decoded values, and a product or a convolution becomes the f32 operator
  on decoded values. `matmul_t` becomes `transpose` and `matmul`, with one batch axis.
- An operator that moves a block-scaled tensor moves the decoded values, or the codes and scales if an output
  needs those. A call or a region takes and gives the codes and the scales.
- The deprecated operators, `compose_block_scaled` and `decompose_block_scaled` are lowered in the same way.
- In a block whose scale is NaN, a negative NaN gets the code of a positive one. The specification leaves
  those codes open.
- `row_gather` becomes `gather`, and an adaptive pool with a constant window becomes the ordinary pool.
- Casts between f32 and i1, casts from unsigned i8 and i16, and `gather` and `scatter` of i1 become several
  operators.
- Shape operators are folded, where the sizes of the inputs decide them.
- `tosa.target_env` becomes version 1.0, without the draft's extensions.
"""

from tosa_mx.lowering.api import lower
from tosa_mx.lowering.model import Lowered, lower_model
