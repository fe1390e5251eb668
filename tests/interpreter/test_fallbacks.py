"""Fallback branches, `last_good` values, and the resulting confidence."""

from pathlib import Path

import pytest

from skillway import Caller, ResultError

pytestmark = pytest.mark.both_hosts


def test_first_matching_successful_branch_provides_output(sample_project):
    result = sample_project.run(
        """
        steps:
          a:
            skill: fail
            with: {code: NEED_OCR}
            fallback:
              - {errors: [TIMEOUT], value: {value: wrong}}
              - {skill: fail, with: {name: tried, code: TIMEOUT}, retry: {attempts: 2, delay: 0}}
              - {skill: echo_value, with: {value: "${{ error }}"}}
              - {value: {value: too late}}
        outputs: ["${{ steps.a.value }}", "${{ outcome.a }}"]
        """,
        accept="medium",
    )
    error = {"code": "NEED_OCR", "message": "the raw error", "step": "a"}
    outcome = {"status": "degraded", "confidence": 0.5, "tag": "medium", "error": error}
    assert result.outputs == [error, outcome | {"used": "echo_value", "age": None, "failed": []}]
    assert sample_project.read_calls() == ["tried", "tried"]
    assert (
        result.degradations[0].note
        == 'Step "a" failed with NEED_OCR, so echo_value stood in for it.'
    )


def test_step_reports_original_error_when_all_branches_fail(sample_project):
    result = sample_project.run(
        "steps: {a: {skill: fail, fallback: [{skill: fail, with: {code: NOT_FOUND}}]}}"
    )
    assert result.error.to_dict() == {
        "code": "UNAVAILABLE",
        "message": "the raw error",
        "step": "a",
    }
    assert result.notes == ['The fallback of "a" to fail failed: NOT_FOUND: the raw error']


@pytest.mark.parametrize(
    "code",
    [
        "INVALID_PARAMS",
        "EXPRESSION_ERROR",
        "PERMISSION_DENIED",
        "LOW_CONFIDENCE",
        "APPROVAL_DENIED",
        "OUTCOME_UNKNOWN",
    ],
)
def test_some_error_codes_fall_back_only_when_listed(sample_project, code):
    step = f"steps: {{a: {{skill: fail, with: {{code: {code}}}, fallback: [{{value: 1"
    assert sample_project.run(step + "}]}}").error.code == code
    assert sample_project.run(step + f", errors: [{code}]}}]}}}}").status == "degraded"


def test_skipped_item_is_null_and_listed_as_failed(sample_project):
    result = sample_project.run(
        """
        steps:
          loop: {foreach: [1, 0, 2], value: "${{ 2 // item }}", fallback: [{errors: [EXPRESSION_ERROR], skip: true}]}
          single: {skill: fail, fallback: [{skip: true, confidence: low}]}
        outputs: ["${{ steps.loop }}", "${{ outcome.loop.failed }}", "${{ steps.single is defined }}"]
        """,
        accept="low",
    )
    items, (failed,), is_defined = result.outputs
    assert (items, is_defined) == ([2, None, 1], False)
    assert (failed["index"], failed["item"], failed["error"]["step"]) == (1, 0, "loop[1]")
    assert (result.status, result.steps["single"].status, result.tag) == (
        "degraded",
        "skipped",
        "low",
    )


def test_outputs_raise_below_accepted_confidence(sample_project):
    workflow = "steps: {a: {skill: degrade_output, with: {confidence: 0.6}}}"
    with pytest.raises(ResultError, match=r"medium confidence\. Some of it is missing"):
        _ = sample_project.run(workflow, accept="high").outputs
    result = sample_project.run(workflow, accept="medium")
    assert (result.outputs, result.degradations[0].cause) == ({}, "INCOMPLETE")
    with pytest.raises(ResultError, match="UNAVAILABLE"):
        _ = sample_project.run("steps: {a: {skill: fail}}", accept="low").outputs


def test_estimate_lowers_confidence_keeps_ok_status_and_propagates_note(sample_project):
    result = sample_project.run(
        """
        steps:
          estimate: {value: {probability: 0.7}, confidence: "${{ output.probability }}", note: A forecast.}
          reader: {skill: read_context, with: {value: "${{ steps.estimate }}"}}
        outputs: ${{ steps.reader.value }}
        """
    )
    assert (result.status, result.confidence, result.degradations) == ("ok", 0.7, [])
    assert result.outputs["notice"] == ["This result has medium confidence.", "A forecast."]


def test_full_confidence_fallback_keeps_ok_status_and_records_degradation(sample_project):
    result = sample_project.run(
        "steps: {a: {skill: fail, fallback: [{skill: echo_value, confidence: full}]}}"
    )
    assert (result.status, result.confidence, len(result.degradations)) == ("ok", 1, 1)


def test_nested_steps_inherit_confidence_from_conditions_and_inputs(sample_project):
    sample_project.write(
        "workflows/inner.yaml",
        "inputs: {x: {}}\nsteps: {c: {skill: read_context}, x: {value: '${{ inputs.x }}'}}\noutputs: ${{ steps.c.value.confidence }}",
    )
    result = sample_project.run(
        """
        steps:
          degraded_source: {skill: degrade_output, with: {confidence: 0.3, value: [1]}}
          called: {skill: inner, with: {x: "${{ steps.degraded_source.value }}"}}
          looped: {foreach: "${{ steps.degraded_source.value }}", skill: read_context}
          conditional: {cases: [{if: steps.degraded_source.value is none, value: {value: {confidence: 9}}}, {skill: read_context}]}
          grouped:
            steps: {independent: {skill: read_context}, dependent: {value: "${{ steps.degraded_source }}"}}
            outputs: ${{ steps.independent.value.confidence }}
          ordered: {needs: [degraded_source], if: outcome.degraded_source.status == 'degraded', skill: read_context}
        outputs:
          - ${{ steps.called }}
          - ${{ steps.looped[0].value.confidence }}
          - ${{ steps.conditional.value.confidence }}
          - ${{ steps.grouped }}
          - ${{ steps.ordered.value.confidence | default(0) }}
        """,
        accept="low",
    )
    assert result.outputs == [0.3, 0.3, 0.3, 1, 1]
    assert (result.steps["grouped"].confidence, len(result.degradations)) == (0.3, 1)


LOOKUP_WORKFLOW = """
    inputs: {key: string}
    steps:
      a:
        skill: lookup
        with: {key: "${{ inputs.key }}"}
        fallback: [{last_good: AGE}]
    outputs: ["${{ steps.a.text }}", "${{ outcome.a.age is number }}"]
    """


def test_last_good_requires_same_arguments_and_caller_within_max_age(sample_project):
    source = sample_project.write("source.txt", "1")
    assert sample_project.run(LOOKUP_WORKFLOW.replace("AGE", "1h"), {"key": "x"}).outputs == [
        "x1",
        False,
    ]
    source.unlink()
    stale = sample_project.reopen().run("w", {"key": "x"}, accept="medium")
    assert (stale.outputs, stale.degradations[0].used) == (["x1", True], "last_good")
    assert "Age: " in stale.notice[1]
    assert sample_project.run("w", {"key": "y"}).error.code == "UNAVAILABLE"
    assert sample_project.run("w", {"key": "x"}, caller=Caller("other")).error.code == "UNAVAILABLE"
    assert (
        sample_project.run(LOOKUP_WORKFLOW.replace("AGE", "0.000001"), {"key": "x"}).error.code
        == "UNAVAILABLE"
    )


def test_degraded_output_is_not_cached_as_last_good(sample_project):
    workflow = """
        inputs: {confidence: number}
        steps:
          a:
            skill: degrade_output
            with: {confidence: "${{ inputs.confidence }}", value: "${{ inputs.confidence }}"}
            confidence: 0.4
            fallback: [{last_good: {max_age: 1h, key: any}, confidence: high}]
        outputs: ${{ steps.a.value }}
        """
    sample_project.run(workflow, {"confidence": 1})
    sample_project.run("w", {"confidence": 0.9})
    result = sample_project.run("w", {"confidence": 0.1}, fail={"a": "TIMEOUT"}, accept="low")
    assert (result.outputs, result.confidence) == (1, 0.4)


def test_last_good_retains_artifacts_and_keys_them_by_content(sample_project):
    workflow = """
        inputs: {text: string}
        steps:
          first: {skill: make_file, with: {text: "${{ inputs.text }}"}}
          copy:
            steps:
              read: {skill: read_file, with: {path: "${{ steps.first.text }}"}}
              write: {skill: make_file, with: {text: "copy of ${{ steps.read.text }}"}}
            outputs: ${{ steps.write.text }}
            fallback: [{last_good: 1h}]
        outputs: ${{ steps.copy }}
        """
    original = Path(sample_project.run(workflow, {"text": "a"}).outputs)
    assert len(sample_project.engine.prune(0)) == 1
    cached = sample_project.run("w", {"text": "a"}, fail={"read": "TIMEOUT"}, accept="medium")
    assert (original.exists(), Path(cached.outputs).read_text()) == (False, "copy of a")
    assert sample_project.run("w", {"text": "b"}, fail={"read": "TIMEOUT"}).status == "failed"
