"""Projects for interfaces.py: one that uses every feature, and one with a large catalogue."""

import json
from dataclasses import dataclass

import yaml

SKILLS = '''
from pydantic import BaseModel
from skillway import SkillError, skill

class Order(BaseModel):
    id: int
    customer: str

@skill(effect="read")
async def step(n: int) -> int:
    """Add one."""
    return n + 1

@skill(effect="read")
async def always_fail(n: int) -> int:
    """Raise UNAVAILABLE."""
    raise SkillError("UNAVAILABLE", "simulated outage")

@skill(effect="once")
async def write_record(n: int) -> int:
    """Simulate a side effect."""
    return n + 1

@skill(effect="read", isolation="process")
def isolated_step(n: int) -> int:
    """Add one in another process."""
    return n + 1

@skill(effect="read")
async def echo_orders(rows: list[Order]) -> list[Order]:
    """Return the rows unchanged."""
    return rows
'''
CATALOGUE_SKILL = '''
from pydantic import BaseModel
from skillway import skill

class Figure(BaseModel):
    value: int

@skill(effect="read", domain="region{0}")
def figure_{0}(n: int, unit: str = "EUR") -> Figure:
    """Work out figure {0} for a region.

    Args:
        n: Where to start.
    """
    return Figure(value=n + {0})
'''
SETTINGS = {
    "allow": {"effects": ["write_record", "once_effects", "undone"]},
    "server": {"limits": {"requests_per_second": 100_000}},
}


@dataclass(frozen=True)
class Feature:
    """A workflow, with the expected status and outputs of its run."""

    title: str
    workflow: dict
    outputs: object
    status: str = "ok"
    inputs: dict | None = None

    def verify_result(self, result):
        assert (result["status"], result["outputs"]) == (self.status, self.outputs), result["error"]


def to_template(expression):
    return f"${{{{ {expression} }}}}"


def build_step(skill, n, **modifiers):
    return {"skill": skill, "with": {"n": n}, **modifiers}


def build_chain(length, **modifiers):
    steps = {
        f"s{n}": build_step("step", to_template(f"steps.s{n - 1}") if n else 0, **modifiers)
        for n in range(length)
    }
    return {"steps": steps, "outputs": to_template(f"steps.s{length - 1}")}


def build_foreach(count, body, **extra_steps):
    steps = {"each": {"foreach": to_template(f"range({count})"), **body}, **extra_steps}
    return {"steps": steps, "outputs": to_template("steps.each | last")}


def build_features(scale):
    """Return the features by workflow name. Each title states the sizes at scales 1 and 10."""
    n, item = 100 * scale, to_template("item")
    value_fallback = {"fallback": [{"value": 1, "confidence": "low"}]}
    last_good_fallback = {"fallback": [{"last_good": "1d", "confidence": "low"}]}
    repeat_step = build_step(
        "step", to_template("previous | default(0)"), repeat={"until": f"output >= {n}", "max": n}
    )
    cases = [{"if": "item % 2 == 0", **build_step("step", 0)}, build_step("step", item)]
    rows = [{"id": number, "customer": f"Customer {number}"} for number in range(10 * n)]
    payload_workflow = {
        "inputs": {"rows": "array"},
        "steps": {"all": {"skill": "echo_orders", "with": {"rows": to_template("inputs.rows")}}},
        "outputs": to_template("steps.all | map(attribute='id') | sum"),
    }
    failing_step = build_step("always_fail", to_template("steps.each | last"))
    return {
        "three": Feature("three steps", build_chain(3), 3),
        "chain": Feature("chain of 100 / 1,000", build_chain(n), n),
        "each": Feature(
            "foreach of 1,000 / 10,000", build_foreach(10 * n, build_step("step", item)), 10 * n
        ),
        "payload": Feature(
            "1,000 / 10,000 objects as input",
            payload_workflow,
            sum(range(10 * n)),
            inputs={"rows": rows},
        ),
        "rounds": Feature(
            "repeat, 100 / 1,000 rounds",
            {"steps": {"r": repeat_step}, "outputs": to_template("steps.r | last")},
            n,
        ),
        "cases": Feature("100 / 1,000 cases", build_foreach(n, {"cases": cases}), n),
        "nested": Feature("100 / 1,000 called workflows", build_foreach(n, {"skill": "three"}), 3),
        "fallback": Feature(
            "100 / 1,000 retries and fallbacks",
            build_foreach(
                n,
                build_step(
                    "always_fail", item, retry={"attempts": 2, "delay": "1ms"}, **value_fallback
                ),
            ),
            1,
            "degraded",
        ),
        "last_good": Feature(
            "100 / 1,000 last good values",
            build_foreach(n, build_step("step", item, **last_good_fallback)),
            n,
        ),
        "once_effects": Feature(
            "100 / 1,000 `once` calls", build_foreach(n, build_step("write_record", item)), n
        ),
        "undone": Feature(
            "100 / 1,000 calls undone",
            build_foreach(
                n,
                build_step("write_record", item, undo=build_step("write_record", 0)),
                end=failing_step,
            ),
            None,
            "failed",
        ),
        "isolated": Feature(
            "1 / 10 isolated calls", build_foreach(scale, build_step("isolated_step", item)), scale
        ),
        "drilled": Feature(
            "chain of 20 / 200 with fallbacks",
            build_chain(20 * scale, **value_fallback),
            20 * scale,
        ),
    }


def write_files(project_directory, files):
    for name, content in files.items():
        (project_directory / name).parent.mkdir(parents=True, exist_ok=True)
        # Round-trip through JSON, so that YAML repeats shared objects instead of using aliases.
        text = (
            content
            if isinstance(content, str)
            else yaml.dump(json.loads(json.dumps(content)), sort_keys=False)
        )
        (project_directory / name).write_text(text)


def create_feature_project(project_directory, scale):
    approval_workflow = build_chain(100 * scale)
    approval_workflow["steps"]["ask"] = build_step(
        "step", approval_workflow["outputs"], approval="Go on?"
    )
    cases = [{"name": f"case {n}", "expect": {"outputs": 3}} for n in range(10 * scale)]
    files = {
        f"workflows/{name}.yaml": feature.workflow
        for name, feature in build_features(scale).items()
    }
    files |= {
        "workflows/approval.yaml": approval_workflow,
        "workflows/three.test.yaml": cases,
        "skills/steps.py": SKILLS,
        "skillway.yaml": SETTINGS,
    }
    write_files(project_directory, files)


def create_catalogue_project(project_directory, count):
    """Write `count` skills and `count` workflows, one per file. Workflow `w1` outputs 2."""
    for n in range(count):
        workflow = {
            "description": f"Report figure {n} for the region.",
            "steps": {"figure": build_step(f"figure_{n}", 1)},
            "outputs": to_template("steps.figure.value"),
        }
        files = {
            f"skills/figure_{n}.py": CATALOGUE_SKILL.format(n),
            f"workflows/w{n}.yaml": workflow,
        }
        write_files(project_directory, files)
    write_files(project_directory, {"skillway.yaml": {"server": SETTINGS["server"]}})
