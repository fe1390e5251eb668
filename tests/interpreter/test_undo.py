"""Rollback: `undo`, `finally`, and the restrictions after a `once` call."""

import pytest

pytestmark = pytest.mark.both_hosts


def build_charge_step(name, extra_fields=""):
    return f"{{skill: charge, with: {{name: {name}}}, undo: {{skill: refund, with: {{name: {name}}}}}{extra_fields}}}"


def test_undo_runs_in_reverse_transitive_dependency_order(sample_project):
    result = sample_project.run(
        f"""
        steps:
          a: {build_charge_step("a")}
          intermediate: {{needs: [a], value: 1}}
          b: {build_charge_step("b", ", needs: [intermediate]")}
          failing: {{needs: [b], skill: fail}}
        finally:
          cleanup: {{skill: log_name, with: {{name: "${{{{ error.step }}}} ${{{{ outcome.failing.status }}}}"}}}}
        """
    )
    assert sample_project.read_calls() == ["a", "b", "undo b", "undo a", "failing failed"]
    assert result.cleanup_errors == []


def test_foreach_items_undo_concurrently_and_repeat_iterations_in_reverse(sample_project):
    sample_project.run(
        """
        steps:
          iterations:
            repeat: {until: index == 1, max: 2}
            value: r${{ index }}
            undo: {skill: refund, with: {name: "${{ output }}"}}
          items:
            needs: [iterations]
            foreach: [[a, ""], [b, undo a], [c, undo b]]
            value: ${{ item }}
            undo: {skill: refund, with: {name: "${{ output[0] }}", after: "${{ output[1] }}"}}
          failing: {needs: [items], skill: fail}
        """
    )
    assert sample_project.read_calls() == ["undo a", "undo b", "undo c", "undo r1", "undo r0"]


def test_parent_failure_undoes_child_workflow(sample_project):
    sample_project.write("workflows/inner.yaml", f"steps: {{pay: {build_charge_step('pay')}}}")
    sample_project.run("steps: {a: {skill: inner}, failing: {needs: [a], skill: fail}}")
    assert sample_project.read_calls() == ["pay", "undo pay"]


def test_group_undo_replaces_nested_undos_after_group_succeeds(sample_project):
    group = f"""
          group:
            steps: {{pay: {build_charge_step("pay")}, last: {{needs: [pay], value: 1}}}}
            undo: {{skill: refund, with: {{name: group}}}}
          failing: {{needs: [group], skill: fail}}"""
    sample_project.run(f"\n        steps:{group}")
    sample_project.run("w", fail={"last": "NOT_FOUND"})
    assert sample_project.read_calls() == ["pay", "undo group", "pay", "undo pay"]


def test_failed_expect_undoes_call_and_allows_retry(sample_project):
    result = sample_project.run(
        f"steps: {{a: {build_charge_step('a', ', expect: false, retry: {attempts: 2, delay: 0}')}}}"
    )
    assert (result.error.code, sample_project.read_calls()) == (
        "INVALID_OUTPUT",
        ["a", "undo a"] * 2,
    )


def test_in_flight_once_call_completes_before_undo(sample_project):
    sample_project.run(
        """
        steps:
          pay:
            skill: charge
            with: {name: pay, until: failing}
            undo: {skill: refund, with: {name: "${{ output.text }}"}}
          failing: {skill: fail, with: {after: pay, name: failing}}
        """
    )
    assert sample_project.read_calls() == ["pay", "failing", "undo pay"]


def test_queued_once_call_never_starts_after_failure(sample_project, host):
    if host == "temporal":
        pytest.skip("task queues are unordered, so either call could acquire the permit")
    sample_project.write("skillway.yaml", "limits: {light: 1}")
    sample_project.run(
        "steps: {failing: {skill: block_until_logged, with: {name: blocker}, timeout: 100ms}, pay: {skill: charge, with: {name: pay}}}"
    )
    assert sample_project.read_calls() == ["blocker"]


def test_completed_once_call_blocks_retry_and_once_fallbacks(sample_project):
    result = sample_project.run(
        """
        steps:
          group:
            retry: {delay: 0}
            steps:
              pay: {skill: charge, with: {name: pay}}
              failing: {needs: [pay], skill: fail}
            fallback:
              - {skill: charge, with: {name: backup}}
              - {skill: log_name, with: {name: read_only}}
        """
    )
    assert (result.status, sample_project.read_calls()) == ("degraded", ["pay", "read_only"])


def test_once_skill_raising_skill_error_is_retried(sample_project):
    result = sample_project.run(
        """
        steps:
          pay:
            skill: charge
            with: {name: pay, end: refuse}
            retry: {delay: 0}
            fallback: [{skill: charge, with: {name: backup}}]
        """
    )
    assert (result.steps["pay"].attempts, sample_project.read_calls()) == (3, ["backup"])


def test_failed_undo_or_finally_preserves_error_and_continues_cleanup(sample_project):
    result = sample_project.run(
        f"""
        steps:
          group:
            retry: {{delay: 0}}
            steps:
              a: {build_charge_step("a")}
              b: {{needs: [a], skill: charge, with: {{name: b}}, undo: {{skill: fail, with: {{code: NOT_FOUND}}}}}}
              failing: {{needs: [b], skill: fail}}
        finally:
          first: {{skill: fail, with: {{code: TOO_LARGE}}}}
          second: {{needs: [first], skill: log_name, with: {{name: second}}}}
        """
    )
    assert (result.error.code, sample_project.read_calls()) == (
        "UNAVAILABLE",
        ["a", "b", "undo a", "second"],
    )
    assert [(e.step, e.code) for e in result.cleanup_errors] == [
        ("group/b", "NOT_FOUND"),
        ("first", "TOO_LARGE"),
    ]


def test_failed_finally_fails_successful_group_without_undo(sample_project):
    result = sample_project.run(
        f"""
        steps: {{a: {build_charge_step("a")}}}
        finally: {{cleanup: {{if: error is none, skill: fail}}}}
        """
    )
    assert (result.status, result.error.step, sample_project.read_calls()) == (
        "failed",
        "cleanup",
        ["a"],
    )


def test_idempotency_key_is_stable_across_attempts_and_changes_after_undo(sample_project):
    sample_project.write(
        "skills/record_key.py",
        """
        from skillway import Context, skill
        from .sample import append_call_log

        @skill(effect="idempotent")
        async def record_key(name: str, ctx: Context):
            append_call_log(f"{name} {ctx.idempotency_key}")
        """,
    )
    sample_project.run(
        """
        steps:
          group:
            retry: {attempts: 2, delay: 0}
            steps:
              retained: {skill: record_key, with: {name: retained}}
              undone: {skill: record_key, with: {name: undone}, undo: {skill: echo_value}}
              items: {foreach: [1, 2], skill: record_key, with: {name: item}}
              failing: {needs: [retained, undone, items], skill: fail}
        """
    )
    assert sorted(call.split()[0] for call in set(sample_project.read_calls())) == [
        "item",
        "item",
        "retained",
        "undone",
        "undone",
    ]
    assert len({call.split()[1] for call in sample_project.read_calls()}) == 5
