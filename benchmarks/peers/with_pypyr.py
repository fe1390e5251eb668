"""pypyr, which calls steps inline, with no timeout and no journal. This module is also its step."""

import json
from pathlib import Path

from pypyr import pipelinerunner


def run_step(context):
    if "i" in context:
        context["results"].append(context["i"] + 1)
    else:
        context["n"] += 1


def create_runner(steps, output, **inputs):
    Path("timed.yaml").write_text(json.dumps({"steps": steps}))
    return lambda: pipelinerunner.run("timed", dict_in={"n": 0, "results": [], **inputs})[output]


def build_memory_chain(size):
    return create_runner([__name__] * size, "n")


def build_memory_foreach(size):
    return create_runner(
        [{"name": __name__, "foreach": "{numbers}"}], "results", numbers=list(range(size))
    )
