"""The release's packages cannot resize, and say what to do about it."""

import numpy as np
import pytest

import tessrun
from compatibility.release import floats, noise


@pytest.mark.parametrize(
    "options", [{"place": tessrun.Placement((4, 4), (0, 0, 4, 4), (0, 0, 8, 8))}, {"fill": "zero"}]
)
def test_a_released_package_asks_to_be_built_again(released, options):
    detector, frame = released("detector"), noise(4, 4, 3)
    out = np.ones(detector.mla_input_bytes, np.int8)
    with pytest.raises(tessrun.BindingError, match="build it again"):
        detector.pre(frame, floats(1, 7, 16), out=out, **options)
    assert (out == 1).all()
    with pytest.raises(tessrun.BindingError, match="build it again"):
        released("kernels").camera(frame, **options)
