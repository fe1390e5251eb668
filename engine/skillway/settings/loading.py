"""Loads a project's `skillway.yaml` and `.env`."""

from __future__ import annotations

import io
import os
from collections import ChainMap
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillway.common.coercion import JsonPath, SchemaMismatchError, format_json_path
from skillway.common.errors import SkillError, suggest_name
from skillway.language.document import MappingNode, Node, locate_path, node_to_value, parse_document
from skillway.language.findings import FindingCollector, Source, SourceLocation, WorkflowError
from skillway.settings.model import SECTIONS, SETTINGS_FILE, SecretRef, Settings, TemporalSettings
from skillway.settings.secrets import Secrets

#: The variable that each setting defines. The environment and `.env` take precedence.
_VARIABLES = {
    ("model", "base_url"): "OPENAI_BASE_URL",
    ("model", "api_key"): "OPENAI_API_KEY",
    ("model", "name"): "SKILLWAY_MODEL",
    ("model", "mode"): "SKILLWAY_MODEL_MODE",
    ("model", "embeddings"): "SKILLWAY_EMBEDDINGS",
    ("smtp", "url"): "SKILLWAY_SMTP_URL",
    ("smtp", "from_"): "SKILLWAY_MAIL_FROM",
    ("temporal", "address"): "SKILLWAY_TEMPORAL",
    ("temporal", "namespace"): "SKILLWAY_TEMPORAL_NAMESPACE",
    ("temporal", "queue"): "SKILLWAY_TEMPORAL_QUEUE",
    ("temporal", "api_key"): "SKILLWAY_TEMPORAL_API_KEY",
    ("temporal", "store"): "SKILLWAY_STORE",
}


def create_default_settings(directory: Path) -> Settings:
    """Create settings from the process's environment, reading no file."""
    return _create_settings(directory, {}, None, {}, None)


def load_settings(directory: Path, previous: Settings | None = None) -> Settings:
    """Raises WorkflowError with the file and line of every error.

    Args:
        previous: The settings that a reload replaces. Both mask every secret that either learns.
    """
    findings, dotenv, document = FindingCollector(), {}, None
    if (path := directory / ".env").is_file():
        dotenv = _parse_dotenv(Source.read(path, path.name), findings)
    if (path := directory / SETTINGS_FILE).is_file():
        document = parse_document(Source.read(path, path.name), findings)
    sections = _parse_sections(document, findings) if document else {}
    settings = _create_settings(directory, dotenv, document, sections, previous)
    if findings.has_errors:
        # An invalid line may contain a password, so none is quoted.
        masked = [
            replace(error, excerpt="", message=settings.secrets.mask(message))
            for error in findings.get_sorted()
            for message in error.message.split("; write ")[:1]
        ]
        raise WorkflowError(masked, "INVALID_SETTINGS")
    return settings


def _parse_dotenv(source: Source, findings: FindingCollector) -> dict[str, str]:
    from dotenv.parser import parse_stream

    variables = {}
    for binding in parse_stream(io.StringIO(source.text)):
        if binding.error:
            text = binding.original.string
            line = binding.original.line - 1 + text[: len(text) - len(text.lstrip())].count("\n")
            findings.add_error(
                SourceLocation(source, line, 0, line), "syntax", "a line must be NAME=value"
            )
        elif binding.key and binding.value is not None:
            variables[binding.key] = binding.value
    return variables


def _parse_sections(document: Node, findings: FindingCollector) -> dict[str, Any]:
    sections, errors = {}, list[tuple[JsonPath, str]]()
    if not isinstance(document, MappingNode) and node_to_value(document) is not None:
        errors.append(((), "must be an object"))
    for key, node in document.values.items() if isinstance(document, MappingNode) else ():
        if key not in SECTIONS:
            errors.append(((key,), f"is not a known name{suggest_name(key, SECTIONS)}"))
            continue
        from skillway.settings.schema import parse_section

        try:
            sections[key] = parse_section(key, node)
        except SchemaMismatchError as mismatch:
            errors += [((key, *path), message) for path, message in mismatch.violations]
    for location, message in errors:
        subject = format_json_path(location) or "the file"
        findings.add_error(locate_path(document, location), "wrong-setting", f"{subject} {message}")
    return {key: section for key, section in sections.items() if section}


def _create_settings(
    directory: Path,
    dotenv: dict[str, str],
    document: Node | None,
    sections: dict[str, Any],
    previous: Settings | None,
) -> Settings:
    environment = ChainMap[str, str](os.environ, dotenv, derived := {})
    secrets = Secrets(environment, previous.secrets if previous else None)
    secrets.register_suspected(os.environ, include_all=False)
    for name, value in dotenv.items():
        secrets.register(name, value)
    other_variables = {k: v for k, v in dotenv.items() if k not in _VARIABLES.values()}
    secrets.register_suspected(other_variables, include_all=True)
    settings = Settings(
        directory=directory, environment=environment, secrets=secrets, document=document, **sections
    )
    for url in settings.databases.values():
        secrets.register("", "".join(url.literals))
    overrides: dict[str, Any] = {}
    for (section, key), name in _VARIABLES.items():
        if section == "temporal" and (override := environment.get(name)):
            overrides[key] = SecretRef(override, (override,))
        if section in sections and (reference := getattr(sections[section], key)).text:
            # A missing secret leaves the variable unset, which fails only what needs it.
            with suppress(SkillError):
                derived[name] = settings.resolve_secret(reference)
                secrets.register(name, derived[name])
    if settings.temporal or "address" in overrides:
        temporal = replace(settings.temporal or TemporalSettings(), **overrides)
        return replace(settings, temporal=temporal)
    return settings
