"""Command dispatch, and conversion of errors to messages and exit codes."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from skillway.cli import output
from skillway.common.errors import SkillwayError, StoreError, UsageError, suggest_name

#: Each command is a module in `commands`, imported lazily.
COMMAND_GROUPS = {
    "writing": {
        "init": "start a project with an example skill and workflow",
        "list": "list the skills and workflows",
        "show": "describe a skill or a workflow",
        "check": "find the mistakes in workflows without running them",
        "graph": "draw a workflow with its fallbacks, or a run by confidence",
        "drill": "show what each step's failure would do to the result",
        "test": "run test cases, with mocks in place of effects",
        "schema": "print a JSON Schema for editors",
    },
    "running": {
        "run": "run a workflow or a skill",
        "runs": "list stored runs, show one, export one as a test case, or prune them",
        "resume": "continue a run that was interrupted or waits",
        "approve": "say yes or no to a step that waits, and continue the run",
        "cancel": "cancel a run, and undo what it did",
        "rerun": "run today's workflow again, reusing the steps that finished",
    },
    "asking": {
        "find": "find the skills and workflows that match some words",
        "ask": "ask in plain words; a model picks what to run",
        "chat": "talk with a model that can run skills and workflows",
        "plan": "have a model draft a workflow for a goal",
        "conversations": "list stored conversations, replay one, or export wrong choices",
        "eval": "measure how often the model chooses the right skill",
    },
    "operating": {
        "doctor": "run health checks, and find what is missing on this machine",
        "stats": "show each skill's calls, errors, times and fallbacks",
        "audit": "list who ran, was refused and approved what",
        "disable": "keep new runs from a skill, a workflow or a domain",
        "enable": "undo a disable",
        "reload": "have running engines read the skills and settings again",
        "serve": "serve the HTTP API and the web page, and run the schedules",
        "worker": "run workflows and skills for Temporal",
        "mcp": "offer workflows and skills to MCP clients",
        "export": "write a workflow as an Agent Skills folder",
    },
}
COMMANDS = {name: summary for group in COMMAND_GROUPS.values() for name, summary in group.items()}
#: Other tools' names for these commands, used only for "did you mean" hints.
_SYNONYMS = {
    "validate": "check",
    "lint": "check",
    "describe": "show",
    "new": "init",
    "start": "run",
    "exec": "run",
    "history": "runs",
    "status": "runs",
    "logs": "runs",
    "search": "find",
    "retry": "rerun",
    "stop": "cancel",
}
EXIT_STATUSES = (
    "exit status: 0 ok, 1 failed or cancelled, 2 bad usage, input or workflow, 3 degraded,\n"
    "4 waiting for a person"
)


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized") and self.prog.endswith("run"):
            message += "; an input is written key=value"
        # Some argparse versions report the optional `key=value` positional as required.
        message = message.removesuffix(", key=value")
        raise UsageError(f'{message}; see "{self.prog} --help"', "USAGE")


def _create_parser(name: str, description: str, epilog: str | None) -> _ArgumentParser:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = _ArgumentParser(
        name, description=description, epilog=epilog, formatter_class=formatter, allow_abbrev=False
    )
    parser.add_argument(
        "--project", metavar="DIR", help="the project's folder (default: the current one)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--log", metavar="FILE", help="append JSON log lines to FILE, or - for stderr"
    )
    return parser


def _parse_argv(argv: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    listing = "".join(
        f"\n\n{title}:" + "".join(f"\n  {name:<15}{summary}" for name, summary in group.items())
        for title, group in COMMAND_GROUPS.items()
    )
    description = f"Check and run workflows of typed skills.{listing}"
    root_parser = _create_parser("skillway", description, EXIT_STATUSES)
    root_parser.usage = "skillway COMMAND [options]"
    root_parser.add_argument("--version", action="store_true", help="print the version")
    value_indexes = {i + 1 for i, arg in enumerate(argv) if arg in ("--project", "--log")}
    positionals = {i for i, arg in enumerate(argv) if not arg.startswith("-")} - value_indexes
    index = min(positionals, default=None)
    name = "help" if index is None else argv[index]
    if index is not None and name == "help" and argv[index + 1 :]:
        return _parse_argv([argv[index + 1], "--help"] if argv[index + 1] != "help" else ["--help"])
    if index is None or name in ("help", "version"):
        if root_parser.parse_args(argv[:index]).version or name == "version":
            from importlib.metadata import version

            print(f"skillway {version('skillway')}")
        else:
            root_parser.print_help()
        raise SystemExit(0 if argv else 2)
    if name not in COMMANDS:
        hint = suggest_name(_SYNONYMS.get(name, name), COMMANDS) or '; "skillway help" lists them'
        raise UsageError(f'there is no command "{name}"{hint}', "USAGE")
    command, parser = load_command(name)
    return command, parser.parse_intermixed_args(argv[:index] + argv[index + 1 :])


def load_command(name: str) -> tuple[ModuleType, argparse.ArgumentParser]:
    """Import the command `name` and return its module and argument parser."""
    command = import_module(f"skillway.cli.commands.{name}")
    description = f"{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}."
    parser = _create_parser(f"skillway {name}", description, getattr(command, "EPILOG", None))
    for argument in getattr(command, "ARGUMENTS", ()):
        parser.add_argument(*argument.names, **argument.options)
    for title, arguments in getattr(command, "ARGUMENT_GROUPS", {}).items():
        group = parser.add_argument_group(title)
        for argument in arguments:
            group.add_argument(*argument.names, **argument.options)
    return command, parser


def _warn_if_nested_project() -> None:
    """Warn if the working directory is an empty project nested in another, usually a mistake."""
    cwd = Path.cwd()
    if not any((cwd / name).exists() for name in ("skillway.yaml", "skills", "workflows")):
        projects = (parent for parent in cwd.parents if (parent / "skillway.yaml").exists())
        if project := next(projects, None):
            path = os.path.relpath(project)
            note = f"note: the project in {path} is not used here; add --project {path}"
            output.print_note(note, "yellow")


def _dispatch_command(argv: list[str]) -> int:
    command, arguments = _parse_argv(argv)
    if hasattr(command, "prepare_project"):
        command.prepare_project(arguments)
    elif not arguments.project:
        _warn_if_nested_project()

    from skillway.engine import Engine

    with Engine(arguments.project or ".") as engine:
        output.reserve_stdout(engine.mask)
        _add_log_handlers(arguments.log or engine.environment.get("SKILLWAY_LOG"))
        return command.run_command(arguments, engine) or 0


def _add_log_handlers(path: str | None) -> None:
    """Print `notice` events to stderr, even while the command blocks, and log to `path`."""
    import logging

    from skillway.common.logs import JsonLinesFormatter, logger

    notice_handler = logging.StreamHandler(sys.stderr)
    notice_handler.addFilter(lambda record: getattr(record, "event", None) == "notice")
    logger.addHandler(notice_handler)
    if not path:
        return
    try:
        handler = logging.StreamHandler(sys.stderr if path == "-" else Path(path).open("a"))  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"the log {path} cannot be written: {error.strerror}") from None
    handler.setFormatter(JsonLinesFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    # Imports and validation allocate many long-lived objects, and GC at exit is wasted work.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        return _dispatch_command(argv)
    except SkillwayError as error:
        code = getattr(error, "code", "STORE_FAILED")
        message = getattr(error, "message", str(error))
        if "--json" in argv:
            findings = [finding.to_dict() for finding in getattr(error, "findings", ())]
            details = {"code": code, "message": message, "step": None}
            output.print_json({"error": details, "findings": findings})
        output.print_note(message if hasattr(error, "findings") else f"error: {message}")
        if isinstance(error, StoreError):
            return 1 if error.run_id else 2
        return 2 if isinstance(error, UsageError) or code == "NOT_CONFIGURED" else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader (such as `head`) closed the pipe. Flushing at exit would raise again.
        os._exit(1)
