"""Finds where two runs of a model part.

`tracing` follows a run and names its values. `judging` runs a model on a device's values, and `ruling` gives
each a verdict. `pairing` runs two models side by side. Both fill a `report`, and `job` drives either one.

`devices` runs a user's compiler or hardware, `exposing` gets every value from it, `device_judging` judges
those and the outputs that would ship, and `reducing` cuts a failure down.
"""

from tosa_mx.comparing.api import compare
from tosa_mx.comparing.criteria import REQUIREMENTS, Criteria
from tosa_mx.comparing.devices import DeviceError, device_from
from tosa_mx.comparing.job import Job
from tosa_mx.comparing.plot import draw
from tosa_mx.comparing.report import Comparison
from tosa_mx.comparing.tracing import Subject
