"""Every interface reports the same status for a step, at every moment of seeded random runs."""

import asyncio
import random
from textwrap import dedent

import pytest

from random_workflows import RANDOM_SKILLS, write_workflows
from server.harness import run_shared_server
from skillway import Engine
from support import wait_until

SEEDS = range(8)

#: Each call creates a file in `gates/`, and blocks until the test deletes it.
GATED_SKILLS = (
    dedent(RANDOM_SKILLS)
    + """
import uuid

async def simulate_latency():
    gate = Path(__file__).parents[1] / "gates" / uuid.uuid4().hex
    gate.touch()
    while gate.exists():
        await asyncio.sleep(0.002)
"""
)

UNDOING_WORKFLOW = """
    steps:
      pay:
        skill: make_payment
        with: {name: pay}
        undo: {skill: make_payment, with: {name: refund}}
      check: {skill: read_value, with: {name: check, fails: true}, needs: [pay]}
      ship: {skill: make_payment, with: {name: ship}, needs: [check]}
    """
#: The statuses of that workflow's steps during each of its calls, and at its end.
CALL_STATUSES = [
    ["running", "not_run", "not_run"],
    ["ok", "running", "not_run"],
    ["undoing", "failed", "not_run"],
]
FINAL_STATUSES = ["undone", "failed", "not_run"]


def populate_project(project):
    project.write("skills/gated.py", GATED_SKILLS)
    project.write("workflows/undoing.yaml", UNDOING_WORKFLOW)
    project.write("workflows/barrier.yaml", "steps: {done: {value: true}}")
    (project.directory / "gates").mkdir()
    for seed in SEEDS:
        write_workflows(project, seed)


@pytest.fixture(scope="module")
def gated_server(tmp_path_factory):
    with run_shared_server(tmp_path_factory.mktemp("statuses"), populate_project) as server:
        yield server


class RunObserver:
    """Reads one run's statuses in the engine that owns it, in another one, and over HTTP."""

    def __init__(self, server, owner, reader, run_id):
        self.server, self.owner, self.reader, self.run_id = server, owner, reader, run_id
        #: Each distinct set of top-level statuses, in order.
        self.history = []

    def read_result(self, engine):
        return {name: step.status for name, step in engine.result(self.run_id).steps.items()}

    def read_cli(self):
        lines = self.server.project.run_cli("runs", "show", self.run_id).stdout.splitlines()
        (steps,) = [line.removeprefix("steps: ") for line in lines if line.startswith("steps: ")]
        return dict(step.split() for step in steps.split(", "))

    def read_interfaces(self):
        """Return the statuses of the top-level steps, and those of all nodes, by interface."""
        run_id, client = self.run_id, self.server.owner
        diagrams = {
            "owner's diagram": self.owner.graph(run=run_id).to_dict(),
            "reader's diagram": self.reader.graph(run=run_id).to_dict(),
            "HTTP diagram": client.get(f"/api/runs/{run_id}/graph").json(),
        }
        nodes = {
            name: {node["path"]: node["status"] for node in diagram["nodes"]}
            for name, diagram in diagrams.items()
        }
        steps = {
            "owner's result": self.read_result(self.owner),
            "reader's result": self.read_result(self.reader),
            "HTTP": {
                name: step["status"] for name, step in client.get_run(run_id)["steps"].items()
            },
        }
        # The command starts a process, so it runs only when a top-level status has changed.
        if self.history[-1:] != [steps["owner's result"]]:
            steps["runs show"] = self.read_cli()
        if progress := self.owner.progress(run_id).get(run_id):
            steps["progress"] = {name: step["status"] for name, step in progress.items()}
        for name, statuses in nodes.items():
            steps[name] = {step_id: statuses[step_id] for step_id in steps["owner's result"]}
        return steps, nodes

    def read_version(self):
        # A run on the owner's event loop ends after any turn in progress has been committed.
        self.owner.run("barrier")
        return sum(1 for _ in self.reader.read_events(self.run_id))

    def read_snapshot(self):
        """Return what the interfaces report, or None if the run advanced during the reads."""
        version = self.read_version()
        snapshot = self.read_interfaces()
        return snapshot if self.read_version() == version else None


def observe_run(server, workflow, seed):
    """Advance a run one call at a time, and return each distinct set of statuses, in order."""
    rng, directory = random.Random(seed), server.project.directory
    with Engine(directory) as owner, Engine(directory) as reader:
        run_id = asyncio.run(owner.astart(workflow)).run_id
        observer = RunObserver(server, owner, reader, run_id)
        while True:
            wait_until(lambda: any((directory / "gates").iterdir()) or not owner.progress(run_id))
            result = owner.result(run_id)
            steps, nodes = wait_until(observer.read_snapshot)
            assert steps == dict.fromkeys(steps, steps["owner's result"])
            assert nodes == dict.fromkeys(nodes, nodes["owner's diagram"])
            if "runs show" in steps:
                observer.history.append(steps["runs show"])
            if gates := sorted((directory / "gates").iterdir()):
                for gate in rng.sample(gates, rng.randint(1, len(gates))):
                    gate.unlink()
            elif result.status == "waiting":
                owner.approve(run_id, result.waiting[0].step, deny=rng.random() < 0.3, wait=False)
            elif result.status != "running":
                return observer.history


@pytest.mark.parametrize("seed", SEEDS)
def test_interfaces_agree_on_random_runs(gated_server, seed):
    history = observe_run(gated_server, f"w{seed}", seed)
    assert not {"running", "undoing", "waiting"} & set(history[-1].values())


def test_interfaces_agree_while_a_step_is_undone(gated_server):
    history = observe_run(gated_server, "undoing", 0)
    assert [list(statuses.values()) for statuses in history] == [*CALL_STATUSES, FINAL_STATUSES]


@pytest.mark.both_hosts
def test_backends_report_the_same_statuses_during_an_undo(project):
    populate_project(project)
    engine, gates = project.engine, project.directory / "gates"
    run_id = asyncio.run(engine.astart("undoing")).run_id

    def assert_statuses(expected):
        assert [step.status for step in engine.result(run_id).steps.values()] == expected
        assert [node["status"] for node in engine.graph(run=run_id).to_dict()["nodes"]] == expected

    # A payment has a gate on each side of its effect, and a read has one gate.
    for expected, gate_count in zip(CALL_STATUSES, [2, 1, 2], strict=True):
        for _ in range(gate_count):
            gate = wait_until(lambda: next(gates.iterdir(), None))
            assert_statuses(expected)
            assert [step["status"] for step in engine.progress(run_id)[run_id].values()] == expected
            gate.unlink()
    asyncio.run(engine.ajoin(run_id))
    assert_statuses(FINAL_STATUSES)
