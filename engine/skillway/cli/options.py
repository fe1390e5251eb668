"""Argument declarations, and the arguments that several commands share."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

from skillway.authoring.context import Caller
from skillway.common.errors import UsageError, suggest_name
from skillway.engine import Engine
from skillway.registry.tools import MODEL_CALLER


class Argument:
    """The parameters of one `ArgumentParser.add_argument` call."""

    def __init__(self, *names: str, **options: Any) -> None:
        self.names, self.options = names, options


Flag = partial(Argument, action="store_true")
RepeatedOption = partial(Argument, action="append", default=[])

TARGET = Argument("target", metavar="NAME_OR_FILE")
RUN_OR_LAST = Argument("run", metavar="RUN", help='a run\'s id, or "last" for the newest')
CALLER_OPTIONS = [
    Argument("--caller", metavar="ID", help="act as this untrusted caller"),
    RepeatedOption("--role", help="give that caller a role from the settings"),
]
RUN_OPTIONS = [
    Argument(
        "--accept",
        metavar="TAG",
        default="full",
        help="exit 0 if a degraded result reaches this confidence",
    ),
    Flag("--no-prompt", help="leave the run waiting instead of asking on the terminal"),
]


def parse_non_negative_int(text: str) -> int:
    if not text.isdecimal() or len(text) > 12:
        raise argparse.ArgumentTypeError("expected a non-negative integer")
    return int(text)


def resolve_run_id(name: str, engine: Engine) -> str:
    """Resolve `last` to the newest run's id, unless a run has the id `last`."""
    try:
        return engine.result(name).run_id if name == "last" else name
    except UsageError:
        if newest := engine.runs(limit=1):
            return newest[0].run_id
        raise


def validate_roles(arguments: argparse.Namespace, engine: Engine) -> list[str]:
    roles = engine.settings.roles
    for role in [name for name in arguments.role if name not in roles]:
        hint = suggest_name(role, roles) or '; add it under "roles" in skillway.yaml'
        raise UsageError(f'there is no role "{role}"{hint}', "USAGE")
    return list(arguments.role)


def parse_caller(arguments: argparse.Namespace, engine: Engine) -> Caller | None:
    """Return None for the trusted local user."""
    if arguments.caller is None and not arguments.role:
        return None
    return Caller(arguments.caller or "someone", validate_roles(arguments, engine))


def parse_model_caller(arguments: argparse.Namespace, engine: Engine) -> Caller:
    return Caller(arguments.caller or MODEL_CALLER.id, validate_roles(arguments, engine))
