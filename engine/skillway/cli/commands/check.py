from __future__ import annotations

import argparse
from contextlib import suppress
from pathlib import Path

from skillway.cli.options import Argument, Flag
from skillway.cli.output import print_json, print_note, print_result
from skillway.common.formatting import format_count
from skillway.engine import Engine
from skillway.language.findings import WorkflowError
from skillway.registry.discovery import list_workflow_files
from skillway.registry.project import Target

ARGUMENTS = [
    Argument(
        "targets", nargs="*", metavar="NAME_OR_FILE", help="default: all of the project's files"
    ),
    Flag("--descriptions", help="also warn of those that could mislead a model"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    targets: list[Target | None] = []
    for target in arguments.targets:
        files = Path(target).is_dir() and list_workflow_files(Path(target))
        targets += files or [target]
    all_findings = (finding for target in targets or [None] for finding in engine.check(target))
    findings = list(dict.fromkeys(all_findings))
    for target in (targets or [None]) if arguments.descriptions else ():
        # `findings` already has the errors of a workflow that fails to load.
        with suppress(WorkflowError):
            findings += engine.check_descriptions(target)
    error_count = sum(finding.severity == "error" for finding in findings)
    if arguments.json:
        print_json([finding.to_dict() for finding in findings])
    else:
        for finding in findings:
            print_result(str(finding), "red" if finding.severity == "error" else "yellow")
            if finding.excerpt:
                print_result(finding.excerpt)
        counts = {"error": error_count, "warning": len(findings) - error_count}
        totals = [format_count(count, severity) for severity, count in counts.items() if count]
        print_note(f"Found {' and '.join(totals) or 'no mistakes'}.")
    return 2 if error_count else 0
