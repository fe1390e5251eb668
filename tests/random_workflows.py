"""Seeded workflows that use every construct, and whose result does not depend on timing.

A step that can fail permanently is a barrier in its group: it needs all earlier steps, and all later
ones need it. A failure that races with its siblings could have more than one valid result.
"""

import json
import random
from itertools import count

RANDOM_SKILLS = """
    import asyncio, os
    from pathlib import Path
    from skillway import Context, SkillError, skill

    def append_log(ctx, line):
        with (Path(__file__).parents[1] / f"{ctx.run_id}.log").open("a") as file:
            file.write(line + "\\n")

    async def simulate_latency():
        await asyncio.sleep(float(os.environ.get("LATENCY_SECONDS", 0)))

    @skill(effect="read")
    async def read_value(name: str, fails: bool = False) -> str:
        await simulate_latency()
        if fails:
            raise SkillError("UNAVAILABLE", name)
        return name

    @skill(effect="once")
    async def make_payment(name: str, ctx: Context) -> str:
        await simulate_latency()
        append_log(ctx, f"{name} {ctx.idempotency_key}")
        await simulate_latency()
        return name
    """


def write_workflows(project, seed):
    """Write the workflow `w<seed>` and its child workflows, and return its name."""
    rng, counter = random.Random(seed), count()

    def make_call(skill, name, **arguments):
        return {"skill": skill, "with": {"name": name, **arguments}}

    def make_payment(name):
        return make_call("make_payment", name)

    def make_group(depth, label, may_fail):
        steps, barrier = {}, []
        for _ in range(rng.randint(2, 4)):
            name = f"s{next(counter)}"
            can_fail = may_fail and rng.random() < 0.25
            needs = (
                list(steps) if can_fail else barrier + rng.sample(list(steps), min(len(steps), 1))
            )
            steps[name] = make_step(depth, f"{label}/{name}", can_fail) | {"needs": needs}
            barrier = [name] if can_fail else barrier
        definition = {
            "steps": steps,
            "outputs": [f"${{{{ steps.{name} | default('skipped') }}}}" for name in steps],
        }
        if rng.random() < 0.4:
            definition["finally"] = {f"f{next(counter)}": make_payment(f"{label} finally")}
        return definition

    def make_step(depth, label, can_fail):
        retry = {"retry": {"attempts": 2, "delay": "1ms"}}
        failing_read = make_call("read_value", label, fails=True)
        kinds = ["read_value", "make_payment", "make_payment", "fallback", "approval", "cases"]
        match rng.choice(kinds + ["group", "foreach", "repeat", "workflow"] * (depth < 2)):
            case "read_value" if can_fail:
                return failing_read | retry
            case "read_value":
                return make_call("read_value", label)
            case "make_payment":
                undo = {"undo": make_payment(f"undo {label}")} if rng.random() < 0.7 else {}
                return (
                    make_payment(label) | undo | ({"expect": "false"} | retry if can_fail else {})
                )
            case "fallback":
                final_branch = rng.choice([{"skip": True}, make_payment(f"{label} backup")])
                branches = [{"last_good": "1h"}, failing_read, final_branch]
                return failing_read | retry | {"fallback": branches}
            case "approval":
                return make_payment(label) | {"approval": "Go?"}
            case "cases":
                return {"cases": [{"if": "false", "value": 0}, make_payment(label)]}
            case "group":
                recovery = {"fallback": [{"value": "recovered"}], "timeout": "1h"}
                return make_group(depth + 1, label, True) | retry | ({} if can_fail else recovery)
            case "foreach":
                return make_group(depth + 1, f"{label}[${{{{ item{depth} }}}}]", False) | {
                    "foreach": [1, 2],
                    "as": f"item{depth}",
                }
            case "repeat":
                repeat = {"repeat": {"until": "index == 1", "max": 2}}
                return make_payment(f"{label} after ${{{{ previous | default('none') }}}}") | repeat
        name = f"w{seed}_{next(counter)}"
        child = make_group(depth + 1, "${{ inputs.label }}", can_fail) | {
            "inputs": {"label": "string"}
        }
        project.write(f"workflows/{name}.yaml", json.dumps(child))
        return {"skill": name, "with": {"label": label}}

    project.write(f"workflows/w{seed}.yaml", json.dumps(make_group(0, "", True)))
    return f"w{seed}"


def read_payments(project, run_id):
    """Return the name of each payment that the run made, without its idempotency key."""
    log = project.directory / f"{run_id}.log"
    lines = log.read_text().splitlines() if log.exists() else []
    return [line.rpartition(" ")[0] for line in lines]


def resolve_waits(project, result):
    """Approve every approval, and resolve every unknown outcome from the payment log."""
    while result.status == "waiting":
        wait, run_id = result.waiting[0], result.run_id
        if wait.reason == "approval":
            result = project.engine.approve(run_id, wait.step)
            continue
        name = wait.arguments["name"]
        payment_count = read_payments(project, run_id).count(name)
        journaled_count = sum(
            "output" in event
            and event["arguments"] == wait.arguments
            and event["skill"].startswith("make_payment")
            for event in project.engine.timeline(run_id)
            if event["event"] in ("call", "decision")
        )
        decision = (
            {"done": {wait.step: name}}
            if payment_count > journaled_count
            else {"repeat": wait.step}
        )
        result = project.engine.resume(run_id, **decision)
    return result


def summarize_run(project, result):
    """Return the values that must not depend on how often the run was interrupted."""
    data = result.to_dict()
    steps = {
        name: (step.status, step.confidence, step.attempts) for name, step in result.steps.items()
    }
    stable_fields = {
        key: data[key]
        for key in ("status", "confidence", "outputs", "error", "degradations", "cleanup_errors")
    }
    return (stable_fields, steps, sorted(read_payments(project, result.run_id)))
