from __future__ import annotations

import argparse
import sys
from functools import partial

from skillway.agent.agent import Agent
from skillway.agent.planning.plan import get_unused_path
from skillway.cli.foreground import can_prompt, run_interactively, run_with_progress
from skillway.cli.options import CALLER_OPTIONS, RUN_OPTIONS, Argument, Flag, parse_model_caller
from skillway.cli.output import print_json, print_model_wait, print_note, print_result
from skillway.cli.summary import format_command, get_exit_code
from skillway.common.errors import UsageError
from skillway.engine import Engine
from skillway.registry.discovery import format_path

ARGUMENTS = [
    Argument("goal", nargs="*", metavar="GOAL", help="what to do, in plain words"),
    Flag("--run", help="run the plan after showing it"),
    Argument(
        "--save",
        nargs="?",
        const="",
        metavar="NAME",
        help="keep the plan as a workflow, with its values as inputs",
    ),
    *CALLER_OPTIONS,
    *RUN_OPTIONS,
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> int:
    goal, name = " ".join(arguments.goal), arguments.save
    if name and not goal:
        # In `plan --save "a goal"`, argparse binds the goal to `--save`.
        goal, name = name, ""
    if not goal.strip():
        raise UsageError('GOAL is required: skillway plan "read a.csv and chart it"', "USAGE")
    if name:
        # Planning can take minutes, so validate `name` first.
        get_unused_path(engine, name)

    caller = parse_model_caller(arguments, engine)
    print_model_wait()
    plan = Agent(engine).plan(goal, caller=caller)
    if arguments.run or not arguments.json:
        (print_note if arguments.run else print_result)(plan.yaml)
        for note in plan.notes:
            print_note(note, "yellow")
    saved_path = None
    if name is not None:
        path = plan.save(engine, name or None)
        saved_path = format_path(path, engine.directory)
        command = format_command(arguments, "run", path.stem)
        print_note(f"Saved as {saved_path}. To run it: {command}")

    run = partial(engine.run, plan.source, caller=caller, accept=arguments.accept)
    if arguments.json:
        result = run_with_progress(run, arguments, engine) if arguments.run else None
        result_json = None if result is None else result.to_dict()
        print_json(plan.to_dict() | {"saved": saved_path, "result": result_json})
        return 0 if result is None else get_exit_code(result)
    if arguments.run or (can_prompt(arguments) and _confirm_run()):
        return run_interactively(run, arguments, engine)
    print_note("Nothing was run.", "dim")
    return 0


def _confirm_run() -> bool:
    print_note("Run it? [y/N] ", "cyan", end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
