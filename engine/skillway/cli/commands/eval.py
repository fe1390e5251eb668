from __future__ import annotations

import argparse
import sys

from skillway.agent.agent import Agent
from skillway.agent.evaluation import Evaluation, RequestResult
from skillway.cli.options import CALLER_OPTIONS, Argument, RepeatedOption, parse_model_caller
from skillway.cli.output import print_json, print_note, print_result
from skillway.common.errors import UsageError
from skillway.common.formatting import format_count
from skillway.engine import Engine

ARGUMENTS = [
    Argument(
        "file",
        nargs="?",
        default="evals/requests.yaml",
        help="YAML or JSON Lines (default: evals/requests.yaml)",
    ),
    RepeatedOption(
        "--compare",
        metavar="NAME=TEXT",
        help="put the requests again, with this description for a skill or a workflow",
    ),
    Argument(
        "--at-least", metavar="PERCENT", type=float, default=0, help="exit 1 below this accuracy"
    ),
    *CALLER_OPTIONS,
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    pairs = (pair.partition("=") for pair in arguments.compare)
    descriptions = {name: text for name, _, text in pairs}
    if not all(descriptions.values()):
        raise UsageError('write --compare "NAME=the other description"', "USAGE")
    caller = parse_model_caller(arguments, engine)
    evaluation = Agent(engine).evaluate(
        arguments.file, compare=descriptions, caller=caller, on_verdict=_print_progress
    )
    if sys.stderr.isatty():
        print_note("")
    if arguments.json:
        print_json(evaluation.to_dict())
    else:
        _print_evaluation(evaluation)
    return 0 if 100 * evaluation.accuracy >= arguments.at_least else 1


def _print_progress(verdict: RequestResult) -> None:
    if sys.stderr.isatty():
        print_note("." if verdict.right else "x", end="")


def _format_score(evaluation: Evaluation) -> str:
    return f"{evaluation.right} of {len(evaluation.verdicts)} right ({evaluation.accuracy:.0%})"


def _format_choice(expected: str | None, chosen: str | None) -> str:
    return f"expected {expected or 'no call'}, chose {chosen or 'no call'}"


def _print_evaluation(evaluation: Evaluation) -> None:
    for verdict in [item for item in evaluation.verdicts if not item.right]:
        print_result(f"wrong  {verdict.request}", "red")
        choice = _format_choice(verdict.expected, verdict.chosen)
        print_result(f"       {'; '.join(verdict.problems) or choice}")
    print_result(f"Accuracy: {_format_score(evaluation)}.", "bold")
    if evaluation.confused:
        print_result("Most confused:")
    for pair in evaluation.confused:
        print_result(f"  {pair['count']}× {_format_choice(pair['expected'], pair['chosen'])}")
    if comparison := evaluation.compared:
        print_result(f"With the other wording: {_format_score(comparison)}.", "bold")
        for before, after in zip(evaluation.verdicts, comparison.verdicts, strict=True):
            if before.right != after.right:
                print_result(f"  now {'right' if after.right else 'wrong'}  {after.request}")
    if evaluation.unlabelled:
        requests = format_count(evaluation.unlabelled, "request")
        print_note(f'Left out: {requests} with no "skill" yet.', "yellow")
