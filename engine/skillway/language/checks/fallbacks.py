"""Reject fallback branches that are invalid for their step."""

from __future__ import annotations

from skillway.language.findings import FindingCollector
from skillway.language.plan import LastGoodLookup, Step


def check_branches(step: Step, findings: FindingCollector) -> None:
    effect = step.action.body.effect
    for branch in step.fallback:
        if isinstance(branch.handler, LastGoodLookup) and effect != "read":
            message = (
                f'"last_good" is for steps that only read, and this one\'s effect is "{effect}": '
                "a cached output would report a side effect that did not occur"
            )
            findings.add_error(branch.location, "last-good-effect", message)
        if branch.handler is None and not step.id:
            message = 'a workflow cannot be skipped; give its outputs under "value"'
            findings.add_error(branch.location, "misplaced-key", message)
