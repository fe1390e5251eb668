"""Ordering, conditions, loops, cases, groups, child workflows, retries and timeouts."""

import pytest

pytestmark = pytest.mark.both_hosts


def get_step_statuses(result):
    return {name: step.status for name, step in result.steps.items()}


def test_step_starts_when_referenced_steps_finish(sample_project):
    sample_project.run(
        """
        steps:
          last: {skill: log_name, with: {name: last, value: "${{ steps.slow.value }}"}}
          slow: {skill: log_name, with: {name: slow, after: second}}
          second: {if: outcome.first.status == 'ok', skill: log_name, with: {name: second}}
          first: {skill: log_name, with: {name: first}}
        """
    )
    assert sample_project.read_calls() == ["first", "second", "slow", "last"]


def test_skip_does_not_propagate_to_dependents(sample_project):
    result = sample_project.run(
        """
        steps:
          a: {if: false, skill: log_name, with: {name: a}}
          b: {needs: [a], value: "${{ [steps.a is defined, outcome.a.status] }}"}
        outputs: ${{ steps.b }}
        """
    )
    assert (result.outputs, get_step_statuses(result)) == (
        [False, "skipped"],
        {"a": "skipped", "b": "ok"},
    )


def test_untyped_condition_is_validated_at_run_time(sample_project):
    result = sample_project.run(
        """
        steps:
          a: {skill: echo_value, with: {value: "false"}}
          b: {if: steps.a.value, value: 1, fallback: [{errors: [EXPRESSION_ERROR], value: 2}]}
        """
    )
    assert (result.error.code, result.error.step) == ("EXPRESSION_ERROR", "b")


def test_foreach_preserves_input_order_and_nests(sample_project):
    result = sample_project.run(
        """
        steps:
          outer:
            foreach: [{name: a, after: b}, {name: b, after: ""}]
            as: row
            steps:
              done: {skill: log_name, with: {name: "${{ row.name }}", after: "${{ row.after }}"}}
              inner: {foreach: [x, y], value: "${{ row.name }}${{ item }}${{ index }}"}
            outputs: ["${{ index }}", "${{ steps.inner }}"]
          none: {foreach: [], skill: fail}
        outputs: ["${{ steps.outer }}", "${{ steps.none }}"]
        """
    )
    assert result.outputs == [[[0, ["ax0", "ay1"]], [1, ["bx0", "by1"]]], []]
    assert sample_project.read_calls() == ["b", "a"]


def test_failed_item_cancels_running_and_pending_items(sample_project):
    result = sample_project.run(
        """
        steps:
          loop:
            foreach: [blocked, failing, never]
            concurrency: 2
            steps:
              work:
                cases:
                  - {if: item == 'failing', skill: fail, with: {code: NOT_FOUND, after: blocked}}
                  - {skill: block_until_logged, with: {name: "${{ item }}"}}
        """
    )
    assert (result.error.code, result.error.step) == ("NOT_FOUND", "loop[1]/work")
    assert sample_project.read_calls() == ["blocked"]


def test_repeat_returns_all_iterations_and_enforces_max(sample_project):
    workflow = """
        steps:
          pages:
            repeat: {until: output.next is none, max: MAX_ITERATIONS}
            skill: list_page
            with: {cursor: "${{ previous.next | default(0) }}"}
        outputs: ${{ steps.pages | map(attribute='items') | flatten }}
        """
    assert sample_project.run(workflow.replace("MAX_ITERATIONS", "3")).outputs == [0, 1, 2, 3, 4, 5]
    assert sample_project.run(workflow.replace("MAX_ITERATIONS", "2 ")).error.code == "TOO_LARGE"


def test_first_true_case_runs_with_its_modifiers(sample_project):
    result = sample_project.run(
        """
        steps:
          a:
            cases:
              - {if: false, value: {total: 0}}
              - {if: true, skill: count, with: {name: n, fail_until: 2}, retry: {delay: 0}, confidence: high}
              - {skill: count, with: {name: other}}
        outputs: ${{ steps.a.total }}
        """
    )
    assert (result.outputs, result.confidence, sample_project.read_calls()) == (2, 0.8, ["n", "n"])


def test_workflow_is_callable_as_skill(sample_project):
    sample_project.write(
        "workflows/inner.yaml",
        """
        inputs: {n: integer, code: {type: string, default: ""}}
        steps:
          failing: {if: inputs.code != '', skill: fail, with: {code: "${{ inputs.code }}"}}
        outputs: {twice: "${{ inputs.n * 2 }}"}
        """,
    )
    succeeded = sample_project.run(
        "steps: {a: {skill: inner, with: {n: '21'}}}\noutputs: ${{ steps.a.twice }}"
    )
    failing = sample_project.run(
        "steps: {a: {foreach: [1], skill: inner, with: {n: 1, code: NOT_FOUND}}}"
    )
    assert (succeeded.outputs, failing.error.step) == (42, "a[0]/failing")


def test_retry_applies_only_to_matching_error_codes(sample_project):
    def count_attempts(code, retry):
        step = f"{{skill: fail, with: {{code: {code}}}, retry: {retry}}}"
        return sample_project.run(f"steps: {{a: {step}}}").steps["a"].attempts

    assert count_attempts("RATE_LIMITED", "{delay: 0}") == 3
    assert count_attempts("NOT_FOUND", "{delay: 0}") == 1
    assert count_attempts("NOT_FOUND", "{delay: 0, attempts: 5, errors: NOT_FOUND}") == 5
    assert count_attempts("UNAVAILABLE", "{delay: 0, errors: [NOT_FOUND]}") == 1


def test_retry_delay_doubles_up_to_max_delay_and_respects_retry_after(project):
    project.write(
        "skills/rate_limited.py",
        """
        from skillway import SkillError, skill

        @skill(effect="read")
        async def rate_limited(retry_after: float | None = None):
            raise SkillError("RATE_LIMITED", "too many requests", retry_after=retry_after)
        """,
    )

    def get_retry_delays(step):
        events = project.engine.timeline(project.run(f"steps: {{a: {step}}}").run_id)
        return [event["seconds"] for event in events if event["event"] == "sleep"]

    first, second, *remaining = get_retry_delays(
        "{skill: rate_limited, retry: {attempts: 5, delay: 4ms, max_delay: 12ms}}"
    )
    assert 0.004 <= first <= 0.005
    assert 0.008 <= second <= 0.010
    assert remaining == [0.012, 0.012]
    assert get_retry_delays(
        "{skill: rate_limited, with: {retry_after: 0.02}, retry: {attempts: 2, delay: 1ms}}"
    ) == [0.02]


def test_expect_with_retry_polls(sample_project):
    polling_step = (
        "{skill: count, with: {name: n}, expect: output.total >= 3, retry: {delay: 0, attempts: 9}}"
    )
    assert (
        sample_project.run(
            f"steps: {{a: {polling_step}}}\noutputs: ${{{{ steps.a.total }}}}"
        ).outputs
        == 3
    )
    assert (
        sample_project.run("steps: {a: {value: 1, expect: output == 2}}").error.code
        == "INVALID_OUTPUT"
    )


def test_group_timeout_cancels_undoes_runs_finally_then_retries(sample_project):
    result = sample_project.run(
        """
        steps:
          group:
            timeout: 300ms
            retry: {attempts: 2, delay: 0}
            steps:
              a: {value: 1, undo: {skill: refund, with: {name: a}}}
              b: {needs: [a], skill: log_name, with: {name: b, after: never}}
            finally:
              cleanup: {skill: log_name, with: {name: "${{ error.code }}"}}
        """
    )
    assert (result.error.code, result.error.step) == ("TIMEOUT", "group")
    assert sample_project.read_calls() == ["undo a", "TIMEOUT"] * 2


def test_workflow_level_timeout_triggers_workflow_fallback(sample_project):
    result = sample_project.run(
        """
        timeout: 50ms
        steps:
          a: {skill: block_until_logged, with: {name: a}}
        outputs: {value: "${{ steps.a.value }}"}
        fallback: [{value: {value: "${{ error.code }}"}, confidence: low}]
        """,
        accept="low",
    )
    assert (result.outputs, get_step_statuses(result)) == ({"value": "TIMEOUT"}, {"a": "cancelled"})
    assert result.degradations[0].step == "w"


def test_failure_cancels_running_steps_without_retry_or_fallback(sample_project):
    result = sample_project.run(
        """
        steps:
          blocked:
            skill: block_until_logged
            with: {name: blocked}
            retry: {errors: [CANCELLED], delay: 0}
            fallback: [{skill: log_name, with: {name: branch}}]
          backoff: {value: 1, expect: false, retry: {delay: 1h}}
          failing: {skill: fail, with: {code: NOT_FOUND, after: blocked}}
          later: {needs: [blocked], skill: log_name, with: {name: later}}
        """
    )
    assert get_step_statuses(result) == {
        "blocked": "cancelled",
        "backoff": "cancelled",
        "failing": "failed",
        "later": "not_run",
    }
    assert (result.status, result.confidence, result.tag, sample_project.read_calls()) == (
        "failed",
        0,
        "none",
        ["blocked"],
    )


def test_injected_fault_fails_every_attempt_but_not_fallback(sample_project):
    result = sample_project.run(
        """
        steps:
          loop:
            foreach: [a, b]
            steps:
              fetch:
                skill: log_name
                with: {name: primary}
                retry: {delay: 0}
                fallback: [{skill: log_name, with: {name: branch}}]
        """,
        fail={"loop[1]/fetch": "TIMEOUT"},
    )
    assert [(entry.step, entry.cause) for entry in result.degradations] == [
        ("loop[1]/fetch", "TIMEOUT")
    ]
    assert sorted(sample_project.read_calls()) == ["branch", "primary"]
    assert len(sample_project.run("w", fail={"fetch": "TIMEOUT"}).degradations) == 2
