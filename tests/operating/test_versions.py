from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillway import Agent, Caller, ScriptedModel, WorkflowError
from support import wait_until

VERSIONED_SKILLS = """
    from skillway import skill

    @skill(effect="read", name="price", aliases=["cost"], version="1.0.0", domain="shop")
    def version_1() -> int:
        return 1

    @skill(effect="read", name="price", aliases=["cost"], version="2.0.0", domain="shop")
    def version_2() -> int:
        return 2
"""
BOTH_VERSIONS_WORKFLOW = (
    "steps: {a: {skill: cost}, b: {skill: price@1}}\noutputs: ['${{ steps.a }}', '${{ steps.b }}']"
)


def apply_rollout(project, percentage):
    project.write("skills/prices.py", VERSIONED_SKILLS)
    project.write("workflows/both.yaml", BOTH_VERSIONS_WORKFLOW)
    project.write(
        "skillway.yaml",
        f'rollouts: {{price: {{"1.0.0": {100 - percentage}, "2.0.0": {percentage}, callers: {{tester: 2.0.0}}}}}}',
    )
    project.reopen()
    return {n: project.run("price", caller=Caller(f"user{n}")).outputs for n in range(300)}


def test_rollout_is_sticky_proportional_and_monotonic(project):
    versions_at_20 = apply_rollout(project, 20)
    assert 40 <= Counter(versions_at_20.values())[2] <= 80
    for n in range(20):
        caller = Caller(f"user{n}")
        assert project.run("both", caller=caller).outputs == [versions_at_20[n], 1]
        assert (
            project.engine.find("price", 1, caller=caller)[0].version == f"{versions_at_20[n]}.0.0"
        )
    versions_at_50 = apply_rollout(project, 50)
    assert all(versions_at_50[n] == 2 for n in versions_at_20 if versions_at_20[n] == 2)
    assert set(apply_rollout(project, 0).values()) == {1}
    assert project.run_cli("run", "both", "--caller", "tester", "--json").json["outputs"] == [2, 1]


def test_rollout_assignment_is_sticky_per_conversation(project):
    apply_rollout(project, 50)

    def get_assigned_version(conversation_id):
        model = ScriptedModel([ScriptedModel.call("price"), ScriptedModel.call("both"), "Done."])
        direct, nested = (
            Agent(project.engine, model).conversation(conversation_id).ask("price").results
        )
        assert direct.outputs == nested.outputs[0]
        return direct.outputs

    versions = [get_assigned_version(f"conversation{n}") for n in range(10)]
    assert (set(versions), [get_assigned_version(f"conversation{n}") for n in range(10)]) == (
        {1, 2},
        versions,
    )


@pytest.mark.parametrize(
    ("rollout", "expected_message"),
    [
        ("price: {1.0.0: 80, 2.0.0: 30}", "add up to 100, not 110"),
        ("price: {latest: 100}", "neither a version"),
        ("price: {3.0.0: 100}", "has no version 3.0.0"),
        ("prise: {1.0.0: 100}", 'did you mean "price"'),
    ],
)
def test_check_reports_invalid_rollout(project, rollout, expected_message):
    project.write("skills/prices.py", VERSIONED_SKILLS)
    project.write("skillway.yaml", f"rollouts:\n  {rollout}")
    completed = project.run_cli("check")
    assert completed.status == 2
    assert "skillway.yaml:2:" in completed.stdout + completed.stderr
    assert expected_message in completed.stdout + completed.stderr


def test_check_validates_workflow_against_every_rollout_version(project):
    project.write(
        "skills/prices.py", VERSIONED_SKILLS.replace("version_2()", "version_2(item: str = '')")
    )
    project.write("workflows/w.yaml", "steps: {a: {skill: price, with: {item: x}}}")
    project.write("skillway.yaml", "rollouts: {price: {1.0.0: 1, 2.0.0: 99}}")
    assert [finding.code for finding in project.engine.check()] == ["unknown-parameter"]


@pytest.mark.parametrize(
    ("version", "new_signature", "expected_warning"),
    [
        ("1.1.0", "(a: float, mode: Literal['x', 'y', 'z'] = 'x', more: int = 0) -> Wider", None),
        ("2.0.0", "(b: str) -> int", None),
        ("1.1.0", "(mode: Literal['x', 'y'] = 'x') -> Out", 'the input "a" is gone'),
        ("1.1.0", "(a: int, mode: Literal['x', 'y']) -> Out", 'the input "mode" is now required'),
        ("1.0.1", "(a: str, mode: Literal['x', 'y'] = 'x') -> Out", 'the input "a" takes string'),
        ("1.1.0", "(a: int, mode: Literal['x', 'z'] = 'x') -> Out", 'the input "mode" takes x | z'),
        (
            "1.1.0",
            "(a: int, mode: Literal['x', 'y'] = 'x') -> Other",
            'the output "rows[].n" is string',
        ),
        ("1.1.0", "(a: int, mode: Literal['x', 'y'] = 'x') -> Row", 'the output "rows" is gone'),
    ],
)
def test_check_warns_of_breaking_change_without_major_version(
    project, version, new_signature, expected_warning
):
    project.write(
        "skills/s.py",
        f"""
        from typing import Literal
        from pydantic import BaseModel, create_model
        from skillway import skill

        class Row(BaseModel):
            n: int

        Out = create_model("Out", rows=(list[Row], ...))
        Wider = create_model("Wider", __base__=Out, extra=(str, ...))
        Other = create_model("Other", rows=(list[create_model("Text", n=(str, ...))], ...))

        @skill(effect="read", name="s")
        def version_1(a: int, mode: Literal["x", "y"] = "x") -> Out: ...

        @skill(effect="read", name="s", version="{version}")
        def version_2{new_signature}: ...
        """,
    )
    findings = project.engine.check()
    assert [(finding.severity, expected_warning in finding.message) for finding in findings] == [
        ("warning", True)
    ] * bool(expected_warning)
    assert project.engine.check("s") == findings


def test_check_command_warns_of_breaking_workflow_change(project):
    project.write("workflows/one.yaml", "{name: w, steps: {a: {value: 1}}, outputs: {n: 1}}")
    project.write("workflows/two.yaml", "{name: w, version: 1.1.0, steps: {a: {value: 1}}}")
    completed = project.run_cli("check")
    assert (completed.status, completed.stdout.split(":")[0]) == (0, "workflows/two.yaml")
    assert 'the output "n" is gone. Give it the version 2.0.0' in completed.stdout


BLOCKING_WORKFLOW = """
    steps:
      wait: {skill: block_until_logged, with: {name: waiting, until: go}}
      quote: {needs: [wait], skill: price}
    outputs: ${{ steps.quote }}
"""


def test_disable_applies_to_new_runs_of_running_engine(sample_project):
    sample_project.write("skills/prices.py", VERSIONED_SKILLS)
    sample_project.write("workflows/slow.yaml", BLOCKING_WORKFLOW)
    sample_project.write(
        "workflows/with_fallback.yaml",
        "steps: {a: {skill: cost, retry: {delay: 1h}, fallback: [{errors: [UNAVAILABLE], value: 0}]}}",
    )
    engine = sample_project.engine
    with ThreadPoolExecutor() as pool:
        in_flight = pool.submit(engine.run, "slow")
        wait_until(sample_project.read_calls)
        assert (
            sample_project.run_cli("disable", "--domain", "shop").stdout
            == "Disabled now: the domain shop.\n"
        )
        rejected = engine.run("slow")
        assert (rejected.error.code, sample_project.read_calls()) == ("UNAVAILABLE", ["waiting"])
        assert "skillway enable --domain shop" in rejected.error.message
        assert engine.run("with_fallback").status == "degraded"
        assert "price" not in [entry.name for entry in engine.catalogue() + engine.find("price")]
        engine.run("log_name", {"name": "go"})
        assert in_flight.result().outputs == 2
    engine.enable(domain="shop")
    engine.disable("with_fallback")
    assert [sample_project.run_cli("run", name).status for name in ("price", "with_fallback")] == [
        0,
        1,
    ]
    assert sample_project.run_cli("enable", "with_fallback", "--json").json == {
        "names": [],
        "domains": [],
    }
    assert [entry.outcome for entry in engine.audit(action="switch")] == ["enabled", "disabled"] * 2
    assert 'did you mean "shop"' in sample_project.run_cli("disable", "--domain", "shops").stderr


STATEFUL_SKILL = """
    from skillway import Skill
    from .sample import append_call_log

    class Price(Skill):
        effect = "read"

        def execute(self) -> int:
            return {0}

        def shutdown(self):
            append_call_log("shutdown {0}")
"""


def test_reload_applies_to_new_runs_and_shuts_down_old_skills_after_drain(sample_project):
    sample_project.write("skills/prices.py", STATEFUL_SKILL.format(1))
    sample_project.write("workflows/slow.yaml", BLOCKING_WORKFLOW)
    engine = sample_project.engine
    assert engine.run("price").outputs == 1
    with ThreadPoolExecutor() as pool:
        in_flight = pool.submit(engine.run, "slow")
        wait_until(sample_project.read_calls)
        sample_project.write("skills/prices.py", STATEFUL_SKILL.format(2))
        sample_project.write("skillway.yaml", "roles: {new: [x]}")
        assert engine.run("price").outputs == 1
        assert sample_project.run_cli("reload").status == 0
        assert engine.run("price").outputs == 2
        assert engine.get_principal(Caller("a", ["new"])).permissions == {"x"}
        assert sample_project.read_calls() == ["waiting"]
        engine.run("log_name", {"name": "go"})
        assert in_flight.result().outputs == 1
    wait_until(lambda: "shutdown 1" in sample_project.read_calls())
    sample_project.write("skills/prices.py", "def broken(:")
    with pytest.raises(WorkflowError, match=r"prices\.py:1"):
        engine.reload()
    assert (sample_project.run_cli("reload").status, engine.run("price").outputs) == (2, 2)
