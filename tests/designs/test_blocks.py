from dataclasses import replace

import pytest

from tosa_mx.designs.blocks import lane_format
from tosa_mx.formats import F4E2M1FN, F8E4M3FN, MX
from tosa_mx.support.errors import UnsupportedError


@pytest.mark.parametrize("change", [{"size": 16}, {"scale": F8E4M3FN}])
def test_other_blocks_are_refused(change):
    with pytest.raises(UnsupportedError, match="blocks of 32 under an f8E8M0FNU scale"):
        lane_format(replace(MX[F4E2M1FN], **change))
