"""The record of where a unit goes wrong, and how it joins the diagnosis of the unit's arithmetic."""

from typing import NamedTuple

from tosa_mx.designs import count
from tosa_mx.diagnosis.fits import Diagnosis, Finding
from tosa_mx.numerics import Array


class Location(NamedTuple):
    """What is known of a unit's addressing faults."""

    usable: Array  # a mask of the results that those faults do not touch, over all the cases in order
    findings: tuple[Finding, ...] = ()
    remarks: tuple[str, ...] = ()
    text: str = ""  # empty if no such fault was found
    is_complete: bool = False  # whether the design gives every result from what the unit is found to read

    def added_to(self, arithmetic: Diagnosis | None) -> Diagnosis:
        """Return one diagnosis that states these addressing faults first, and then the unit's arithmetic.

        `arithmetic` is the diagnosis of the usable results, which are those that the addressing faults do
        not touch. It is None if they are all exact. It is returned alone if no addressing fault was found, or
        if it explains every result of the unit.

        A diagnosis lists its sure `findings`, and repeats them as `faults` only if they explain every result.
        The addressing faults do so if they are complete: the design gives every bit from what the unit reads.
        """
        if arithmetic and (not self.text or (arithmetic.faults and self.usable.all())):
            return arithmetic
        names = tuple(finding.names for finding in self.findings if finding.is_sure)
        alone = Diagnosis(self.text, remarks=self.remarks, findings=names, symptoms=self.remarks)
        if self.is_complete:
            return alone._replace(text=f"{self.text}. With that, the design gives every result", faults=names)
        if arithmetic is None:
            return alone
        scope = (
            "Of the arithmetic"
            if self.usable.all()
            else f"On the {count(self.usable)} results that this cannot touch"
        )
        return arithmetic._replace(
            text=f"{self.text}. {scope}: {arithmetic.text}",
            summary=arithmetic.summary and f"{self.text}. {scope}: {arithmetic.summary}",
            faults=(),
            remarks=(*arithmetic.remarks, *self.remarks),
            findings=(*names, *arithmetic.findings),
            symptoms=(*arithmetic.symptoms, *self.remarks),
        )
