"""skillway, through the public Engine and project files. Only the concurrency limit is raised."""

import atexit
import json
from pathlib import Path

from skillway import Engine

SKILLS = """
import asyncio
from skillway import skill

@skill(effect="read")
async def step(n: int) -> int:
    return n + 1

@skill(effect="read")
def sync_step(n: int) -> int:
    return n + 1

@skill(effect="read")
async def wait(n: int) -> int:
    await asyncio.sleep(0.05)
    return n + 1
"""


def to_template(expression):
    return f"${{{{ {expression} }}}}"


def build_step(skill, n):
    return {"skill": skill, "with": {"n": n}}


def create_runner(steps, output, inputs=None, durable=True, settings=None):
    workflow = {"steps": steps, "outputs": to_template(f"steps.{output}")}
    if inputs:
        workflow["inputs"] = dict.fromkeys(inputs, "array")
    files = {"skills/steps.py": SKILLS, "workflows/timed.yaml": json.dumps(workflow, indent=1)}
    if settings:
        files["skillway.yaml"] = json.dumps(settings)
    for name, text in files.items():
        # Do not rewrite existing files, so that later processes reuse the first one's caches.
        if not Path(name).exists():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
    engine = Engine(".", durable=durable)
    atexit.register(engine.close)
    return lambda: engine.run("timed", inputs).outputs


def build_chain(size, skill, durable):
    steps = {
        f"s{n}": build_step(skill, to_template(f"steps.s{n - 1}") if n else 0) for n in range(size)
    }
    return create_runner(steps, f"s{size - 1}", durable=durable)


def build_foreach(size, body, **options):
    foreach_step = {"foreach": to_template("inputs.numbers"), **body}
    return create_runner({"each": foreach_step}, "each", {"numbers": list(range(size))}, **options)


def build_durable_chain(size):
    return build_chain(size, "step", durable=True)


def build_durable_sync_chain(size):
    return build_chain(size, "sync_step", durable=True)


def build_durable_foreach(size):
    return build_foreach(size, build_step("step", to_template("item")))


def build_durable_diamond(_size):
    branches = {name: build_step("step", to_template("steps.top")) for name in "abc"}
    bottom = build_step("step", to_template("steps.a + steps.b + steps.c"))
    return create_runner({"top": build_step("step", 0), **branches, "bottom": bottom}, "bottom")


def build_durable_waits(size):
    body = build_step("wait", to_template("item")) | {"concurrency": size}
    return build_foreach(size, body, settings={"limits": {"light": size}})


def build_memory_chain(size):
    return build_chain(size, "step", durable=False)


def build_memory_foreach(size):
    return build_foreach(size, build_step("step", to_template("item")), durable=False)
