"""A validated, model-generated workflow."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillway.agent.planning.draft import Step, is_guess, make_unique_name
from skillway.agent.planning.parameters import Parameterizer
from skillway.agent.planning.serialization import serialize_workflow
from skillway.authoring.signature import EFFECTS, Effect, find_name_error
from skillway.common.errors import UsageError
from skillway.language.findings import Source, WorkflowError
from skillway.models.model import minify_json

if TYPE_CHECKING:
    from skillway.engine import Engine

DEFAULT_NAME = "plan"
_EFFECT_NOTES = {"idempotent": "changes something", "once": "does what cannot safely be repeated"}


@dataclass(frozen=True)
class Plan:
    goal: str
    steps: tuple[Step, ...]
    #: `name@version` for each skill whose unqualified name resolves to another version.
    pinned: Mapping[str, str]
    #: The number of invalid model replies that were retried.
    repairs: int = 0

    @property
    def yaml(self) -> str:
        header = {"name": DEFAULT_NAME, "description": self.goal}
        return serialize_workflow(header, self.steps, self.pinned)

    @property
    def source(self) -> Source:
        """The workflow source that the engine checks and runs."""
        return Source(f"{DEFAULT_NAME}.yaml", self.yaml)

    @property
    def effect(self) -> Effect:
        effects = (call.signature.effect for step in self.steps for call in step.calls)
        return max(effects, key=EFFECTS.index)

    @property
    def notes(self) -> list[str]:
        """A note for each side effect, and for each argument value that is not in `goal`."""
        effects, guesses = [], []
        for step in self.steps:
            for call in step.calls:
                signature = call.signature
                label = step.id if call is step.call else f"{step.id}'s fallback {signature.name}"
                if signature.effect != "read":
                    effects.append(f"{label} {_EFFECT_NOTES[signature.effect]}.")
                guesses += [
                    f"{label}: the model chose {name} = {minify_json(value)}."
                    for name, value in call.arguments.items()
                    if is_guess(value, self.goal)
                ]
        return [*(effects or ["It only reads, and changes nothing."]), *guesses]

    def to_dict(self) -> dict[str, Any]:
        return {"goal": self.goal, "yaml": self.yaml, "effect": self.effect, "notes": self.notes}

    def save(self, engine: Engine, name: str | None = None) -> Path:
        """Save the plan as a project workflow, with its literals as input defaults.

        It never overwrites a file, or shadows a skill or workflow. The default `name` is built
        from the ids of the first and last steps.
        """
        if name is None:
            step_ids = dict.fromkeys([self.steps[0].id, self.steps[-1].id])
            name = make_unique_name("_then_".join(step_ids), _get_used_names(engine))
        path = get_unused_path(engine, name)
        parameterizer = Parameterizer()
        steps = [parameterizer.parameterize_step(step) for step in self.steps]
        description = parameterizer.parameterize_goal(self.goal)
        header = {"name": name, "description": description, "examples": [self.goal]}
        text = serialize_workflow(header, steps, self.pinned)
        findings = engine.check(Source(path.name, text))
        if errors := [finding for finding in findings if finding.severity == "error"]:
            raise WorkflowError(errors)
        try:
            path.parent.mkdir(exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}") from None
        return path


def get_unused_path(engine: Engine, name: str) -> Path:
    """Return the path for a new workflow. Raises UsageError if `name` is invalid or in use."""
    if message := find_name_error(name):
        raise UsageError(message)
    if name in _get_used_names(engine):
        raise UsageError(f'"{name}" is taken by a skill, a workflow or a file; choose another name')
    return engine.directory / "workflows" / f"{name}.yaml"


def _get_used_names(engine: Engine) -> set[str]:
    # An invalid workflow is not in the catalogue, but its file still reserves the name.
    files = {path.stem for path in (engine.directory / "workflows").rglob("*.y*ml")}
    return files | {name for entry in engine.catalogue() for name in (entry.name, *entry.aliases)}
