"""The confidence of a value and the reasons for it. Joining takes the minimum."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from skillway.common.confidence import Degradation


@dataclass(slots=True, eq=False, repr=False)
class Provenance:
    """A node in a DAG of sources, so joining two provenances copies no history."""

    confidence: float = 1.0
    degraded: bool = False
    #: Whether any source is a language model's output.
    model_written: bool = False
    #: A degradation, or the note on an estimate.
    reason: Degradation | str | None = None
    sources: tuple[Provenance, ...] = ()

    def __and__(self, other: Provenance) -> Provenance:
        if other is FULL or other is self:
            return self
        if self is FULL:
            return other
        return Provenance(
            min(self.confidence, other.confidence),
            self.degraded or other.degraded,
            self.model_written or other.model_written,
            sources=(self, other),
        )

    def list_degradations(self) -> list[Degradation]:
        return [reason for reason in self._collect_reasons() if isinstance(reason, Degradation)]

    def list_notes(self) -> list[str]:
        return [reason for reason in self._collect_reasons() if isinstance(reason, str)]

    def _collect_reasons(self) -> Iterable[Degradation | str]:
        reasons, visited, stack = {}, set(), [self]
        while stack:
            if (node := stack.pop()) not in visited:
                visited.add(node)
                stack += reversed(node.sources)
                if node.reason:
                    reasons[node.reason] = True
        return reasons


FULL = Provenance()
MODEL_WRITTEN = Provenance(model_written=True)


def create_degraded(degradation: Degradation) -> Provenance:
    return Provenance(degradation.confidence, degradation.confidence < 1, reason=degradation)


def join_provenances(provenances: Iterable[Provenance]) -> Provenance:
    joined = FULL
    for provenance in provenances:
        joined &= provenance
    return joined


def restore_provenance(
    confidence: float, degradations: Iterable[Degradation], notes: Iterable[str]
) -> Provenance:
    """Build a flat provenance from its serialized fields."""
    sources = [*map(create_degraded, degradations), *(Provenance(reason=note) for note in notes)]
    return join_provenances([Provenance(confidence), *sources])
