"""A workflow engine for typed skills, with fallbacks, confidence tags and durable runs."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillway.agent.agent import Agent
    from skillway.agent.conversation import Conversation
    from skillway.agent.planning import Plan
    from skillway.agent.reply import Reply
    from skillway.agent.toolset import Decision
    from skillway.authoring.context import Caller, Context
    from skillway.authoring.programs import program
    from skillway.authoring.signature import Signature
    from skillway.authoring.skill import Skill, skill
    from skillway.authoring.tables import read_table
    from skillway.authoring.types import Database, InputPath, OutputPath, Sql, Table, Url
    from skillway.common.confidence import Degradation
    from skillway.common.decoding import decode_text
    from skillway.common.errors import (
        ResultError,
        SkillError,
        SkillwayError,
        StoreError,
        UsageError,
    )
    from skillway.engine import Engine
    from skillway.language.findings import Finding, WorkflowError
    from skillway.models.scripted import ScriptedModel
    from skillway.runs.result import Result

# Each name is imported on first use, so that a skill's file does not load the engine.
_HOMES = {
    "common.confidence": ("Degradation",),
    "common.decoding": ("decode_text",),
    "authoring.context": ("Caller", "Context"),
    "common.errors": ("ResultError", "SkillError", "SkillwayError", "StoreError", "UsageError"),
    "authoring.signature": ("Signature",),
    "authoring.skill": ("Skill", "skill"),
    "authoring.tables": ("read_table",),
    "authoring.types": ("Database", "InputPath", "OutputPath", "Sql", "Table", "Url"),
    "agent.agent": ("Agent",),
    "agent.conversation": ("Conversation",),
    "agent.toolset": ("Decision",),
    "agent.planning": ("Plan",),
    "agent.reply": ("Reply",),
    "authoring.programs": ("program",),
    "models.scripted": ("ScriptedModel",),
    "engine": ("Engine",),
    "language.findings": ("Finding", "WorkflowError"),
    "runs.result": ("Result",),
}

__all__ = [
    "Agent",
    "Caller",
    "Context",
    "Conversation",
    "Database",
    "Decision",
    "Degradation",
    "Engine",
    "Finding",
    "InputPath",
    "OutputPath",
    "Plan",
    "Reply",
    "Result",
    "ResultError",
    "ScriptedModel",
    "Signature",
    "Skill",
    "SkillError",
    "SkillwayError",
    "Sql",
    "StoreError",
    "Table",
    "Url",
    "UsageError",
    "WorkflowError",
    "decode_text",
    "program",
    "read_table",
    "skill",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"skillway.{module}"), name)
            return value
    raise AttributeError(f"module 'skillway' has no attribute {name!r}")
