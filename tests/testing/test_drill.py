import pytest

from random_workflows import RANDOM_SKILLS, resolve_waits, write_workflows
from skillway import UsageError

ORDER_WORKFLOW = """
    inputs: {item: string, express: {type: boolean, default: false}}
    steps:
      price:
        skill: lookup
        with: {key: "${{ inputs.item }}"}
        retry: {attempts: 5, delay: 1h}
        fallback:
          - {errors: [TIMEOUT], last_good: 1d, confidence: high}
          - {value: {text: "9"}, confidence: low, note: "A list price for ${{ inputs.item }}."}
      extras:
        skill: log_name
        with: {name: extras}
        fallback: [{skip: true}]
      pay:
        min_confidence: medium
        approval: Pay?
        skill: charge
        with: {name: "${{ steps.price.text }}"}
        undo: {skill: refund, with: {name: pay}}
      gift:
        if: steps.extras is defined
        skill: charge
        with: {name: gift}
      ship:
        needs: [pay]
        cases:
          - {if: inputs.express, steps: {plane: {skill: block_until_logged, with: {name: plane}}}}
          - steps: {van: {skill: block_until_logged, with: {name: van}}}
    outputs:
      paid: ${{ steps.pay.text }}
      extras: ${{ steps.extras.value | default(null) }}
"""


@pytest.fixture
def rows(sample_project):
    sample_project.write("workflows/order.yaml", ORDER_WORKFLOW)
    return {(row.step, row.cause): row for row in sample_project.engine.drill("order")}


def list_steps(effects):
    return sorted(effect["step"] for effect in effects)


def test_drill_has_row_per_step_for_unavailable_and_each_handled_code(sample_project, rows):
    other_steps = ["extras", "pay", "gift", "ship", "ship/plane", "ship/van"]
    assert [*rows] == [
        ("price", "UNAVAILABLE"),
        ("price", "TIMEOUT"),
        *((s, "UNAVAILABLE") for s in other_steps),
    ]
    assert all(row.reached for row in rows.values())
    assert sample_project.read_calls() == []
    assert not (sample_project.directory / ".skillway").exists()


def test_row_reports_downstream_result_of_fallback(rows):
    stale, estimated = rows["price", "TIMEOUT"], rows["price", "UNAVAILABLE"]
    assert (stale.status, stale.tag, stale.outputs) == ("degraded", "high", ["paid"])
    assert list_steps(stale.effects) == ["gift", "pay", "ship/plane"]
    assert [(row.also, row.status) for row in stale.otherwise] == [
        ("there is no last good value", "failed")
    ]
    assert (estimated.status, estimated.error) == (
        "failed",
        {"step": "pay", "code": "LOW_CONFIDENCE"},
    )
    assert estimated.branches == [{"step": "price", "used": "value", "note": "A list price for …."}]
    assert estimated.single_point


def test_skipped_step_prevents_dependent_effects(rows):
    row = rows["extras", "UNAVAILABLE"]
    assert (row.tag, row.outputs, list_steps(row.prevented)) == ("medium", ["extras"], ["gift"])
    assert not row.single_point


def test_late_failure_reports_undone_and_remaining_effects(rows):
    row = rows["ship/van", "UNAVAILABLE"]
    assert (list_steps(row.effects), list_steps(row.undone)) == (["gift"], ["pay"])
    assert (row.status, row.confidence, row.tag) == ("failed", 0, "none")


def test_literal_fallback_value_determines_later_conditions(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        """
        steps:
          list: {skill: list_page, with: {cursor: 0}, fallback: [{value: {items: []}}]}
          each: {foreach: "${{ steps.list.items }}", skill: charge, with: {name: x}}
          alarm: {if: "outcome.list.status != 'ok'", skill: charge, with: {name: alarm}}
        """,
    )
    listing, _, alarm = sample_project.engine.drill("w")
    assert (list_steps(listing.effects), list_steps(listing.prevented)) == (["alarm"], ["each"])
    assert (alarm.reached, alarm.status) == (False, "ok")


def test_step_in_fallback_branch_is_drilled_after_parent_failure(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        """
        steps:
          a:
            skill: echo_value
            fallback:
              - skill: echo_value
              - {errors: [UNAVAILABLE], steps: {inner: {skill: echo_value}}}
              - {value: 1, confidence: low}
        fallback: [{value: {}}]
        """,
    )
    outer, inner = sample_project.engine.drill("w")
    assert [(row.also, row.tag) for row in outer.otherwise] == [
        ("echo_value fails too", "medium"),
        ("the fallback fails too", "low"),
    ]
    assert (inner.step, inner.reached) == ("a/inner", False)
    assert [(row.also, row.tag) for row in inner.otherwise] == [("a has failed", "low")]


@pytest.mark.parametrize("seed", range(8))
def test_rows_match_real_runs_with_same_injected_failure(project, seed):
    project.write("skills/random.py", RANDOM_SKILLS.replace("if fails:", "if False:"))
    project.write("skillway.yaml", "health: {failures: 0}")
    name = write_workflows(project, seed)
    # A successful run stores the `last_good` values that a drill assumes to exist.
    resolve_waits(project, project.run(name))
    for row in project.engine.drill(name):
        result = resolve_waits(project, project.run(name, fail={row.step: row.cause}))
        assert (row.step, row.status, row.confidence, row.tag) == (
            row.step,
            result.status,
            result.confidence,
            result.tag,
        )


def test_cli_prints_json_or_table_with_single_points_of_failure(sample_project, rows):
    assert sample_project.run_cli("drill", "order", "--json").json == [
        row.to_dict() for row in rows.values()
    ]
    text = " ".join(sample_project.run_cli("drill", "order").stdout.split())
    assert "price TIMEOUT degraded, high its last good value is used paid" in text
    assert "unavailable: price, pay, gift, ship, ship/plane, ship/van." in text


def test_drill_rejects_skill(sample_project):
    with pytest.raises(UsageError, match="is a skill"):
        sample_project.engine.drill("echo_value")


def test_run_injects_failure_into_branch_attempt_or_undo(sample_project):
    text = """
        steps:
          a: {skill: echo_value, retry: {attempts: 2, delay: 1ms}, fallback: [{skill: echo_value}, {value: 1, confidence: low}]}
          b: {skill: charge, with: {name: b}, undo: {skill: refund, with: {name: b}}}
          c: {needs: [a, b], skill: echo_value}
        """
    assert sample_project.run(text, fail={"a": "TIMEOUT", "a~1": "TIMEOUT"}).tag == "low"
    retried = sample_project.run(text, fail={"a#1": "TIMEOUT"})
    assert (retried.status, retried.steps["a"].attempts) == ("ok", 2)
    undo_failed = sample_project.run(text, fail={"c": "INTERNAL", "b!undo": "TIMEOUT"})
    assert [error.code for error in undo_failed.cleanup_errors] == ["TIMEOUT"]


def test_drill_rejects_workflow_over_step_limit(project):
    project.write(
        "workflows/w.yaml", "steps:\n" + "".join(f"  s{n}: {{value: 1}}\n" for n in range(2001))
    )
    with pytest.raises(UsageError, match="up to 2,000 steps"):
        project.engine.drill("w")
