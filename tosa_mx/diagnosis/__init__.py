"""Works out from its results what a unit does, and says it in the terms of a design.

The code uses these terms, besides those of docs/glossary.md:

- A *stage* is a step of a unit's work. Each key belongs to one.
- A *measurement* is a calculation that reads the likely value of a key from some results.
- A *move* changes one or a few keys. The choices that result are a *candidate*.
- A *score* is the total error of a candidate on some results. 0 means that it explains them all.
- An *excerpt* is a few of the results, on which a candidate is tried before it is tried on all.
- A *pass* is a list of moves, with the results that they are scored on. The search goes through its passes
  until none helps.
- A *survey* is some results from each case of a dot product. A unit is fitted to these, and checked on all.
- A *rival* is a design that gives every result that the fit gives, but differs from it on other data.
- A *misread* is a fault by which a dot-product unit multiplies other elements or scales than it was given.
"""

from tosa_mx.diagnosis.fits import Diagnosis, Finding, Fit
from tosa_mx.diagnosis.fitted_design import fitted_design
