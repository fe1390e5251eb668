"""The settings, secrets and data that an exported workflow needs but does not include."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from skillway.common.schemas import get_guard
from skillway.language.plan import SkillCall, collect_references
from skillway.language.workflow import Workflow
from skillway.registry.registry import Registry
from skillway.settings.model import SETTINGS_FILE, Settings


def list_requirements(workflow: Workflow, registry: Registry, settings: Settings) -> list[str]:
    """Return a phrase for each requirement. None contains a secret's value."""
    skills = [skill for skill in workflow.signatures if skill.kind == "skill"]
    variables = {*workflow.secrets, *(name for skill in skills for name in skill.env)}
    variables |= {n for skill in skills for n in skill.optional_env if settings.environment.get(n)}
    phrases = [f"the variable {name}, in the environment or in .env" for name in sorted(variables)]
    for skill in skills:
        phrases += [f"the package {package}" for package in skill.requires.values()]
        if registry.get_location(skill)[0] == SETTINGS_FILE:
            phrases.append(f'the MCP server "{skill.domain}", under "mcp" in {SETTINGS_FILE}')
    for call in workflow.calls:
        phrases += _iter_data_requirements(call, workflow, settings)
    return list(dict.fromkeys(phrases))


def _iter_data_requirements(
    call: SkillCall, workflow: Workflow, settings: Settings
) -> Iterator[str]:
    """Yield the databases and project files that `call` names literally or by an input default."""
    for name, template in call.arguments.fields.items():
        guard = get_guard(call.signature.parameters.get(name, {}))
        paths = collect_references(template)
        values = [workflow.defaults.get(p[1]) for p in paths if p[0] == "inputs" and len(p) > 1]
        if name in call.literal_parameters:
            values = [template.render({})]
        for value in (item for item in values if isinstance(item, str) and "://" not in item):
            if guard == "database" and value in settings.databases:
                yield f'the database "{value}", under "databases" in {SETTINGS_FILE}'
            elif guard in ("database", "input_path", "table") and not Path(value).is_absolute():
                yield f"the file {value}"
