import numpy as np
import pytest


@pytest.fixture
def save(tmp_path):
    """`np.savez`, returning the path."""

    def call(**arrays):
        np.savez(tmp_path / "in.npz", **arrays)
        return tmp_path / "in.npz"

    return call
