"""Works out from its results what a unit does, and says it in the terms of a design.

docs/glossary.md and docs/architecture.md define the terms that this code uses.
"""

from tosa_mx.diagnosis.fits import Diagnosis, Finding, Fit
from tosa_mx.diagnosis.fitted_design import fitted_design
