from xml.etree import ElementTree

import pytest

from skillway import UsageError, WorkflowError
from support import ROOT

WORKFLOW = """
    inputs: {code: {type: string, default: x}}
    steps:
      fetch:
        skill: lookup
        with: {key: "${{ inputs.code }}"}
        retry: {attempts: 4, delay: 1h}
        fallback:
          - {errors: [TIMEOUT], last_good: 1d}
          - {skill: echo_text, with: {text: spare}, confidence: low}
      log: {skill: log_name, with: {name: really}}
      pay: {approval: Pay?, skill: charge, with: {name: "${{ steps.fetch.text }}"}}
    outputs:
      text: ${{ steps.fetch.text }}
      day: ${{ run.date }}
"""


@pytest.fixture
def run_cases(sample_project):
    sample_project.write("workflows/flow.yaml", WORKFLOW)

    def write_and_run(text, name="flow"):
        sample_project.write(f"workflows/{name}.test.yaml", text)
        return sample_project.engine.test(name)

    return write_and_run


def list_failures(report):
    return [(case.code, *case.problems) for case in report.failed]


def test_case_calls_only_unmocked_read_skills_skips_delays_and_persists_nothing(
    sample_project, run_cases
):
    report = run_cases("""
        - {name: mocked, mock: {fetch: {text: 3.10}}, expect: {status: ok, outputs: {text: 3.10}}}
        - {name: real, expect: {tag: low, outputs: {text: spare}, steps: {fetch: {attempts: 4}}}}
        - {name: kept, fail: {fetch: TIMEOUT}, mock: {fetch~1: {text: old}}, expect: {outputs: {text: old}}}
        - {name: second try, fail: {"fetch#1": TIMEOUT}, mock: {fetch: {text: a}}}
        - {name: dated, started_at: 2020-02-29, expect: {outputs: {day: 2020-02-29}}}
        - {name: waits, expect: {status: waiting, waiting: [{step: pay}]}}
        """)
    assert (list_failures(report), report.pass_rate, report.unreached) == ([], 1, [])
    assert sample_project.read_calls() == ["really"] * 6
    assert not (sample_project.directory / ".skillway").exists()


def test_case_without_expect_requires_status_ok(run_cases):
    assert list_failures(run_cases("- name: degrades")) == [
        ("MISMATCH", 'status: expected "ok", got "degraded"')
    ]


@pytest.mark.parametrize(
    ("case", "code", "expected_message"),
    [
        ("mock: {fetch: {txt: a}}", "INVALID_MOCK", 'did you mean "text"'),
        ("mock: {fetch: [1]}", "INVALID_MOCK", "must be an object"),
        ("mock: {fetch~1: {text: [a]}}", "INVALID_MOCK", '"text" must be text'),
        ("mock: {fecth: {text: a}}", "INVALID_PARAMS", 'did you mean "fetch"'),
        ("fail: {fetch: down}", "INVALID_PARAMS", "not an error code"),
        ("degrade: {fetch: low}", "MOCK_NEEDED", "requires a mock"),
        ("inputs: {cod: a}", "INVALID_PARAMS", 'did you mean "code"'),
        ("fail: {log: TIMEOUT}", "TIMEOUT", "the run failed at log"),
        ("expect: {outputs: {txt: a}}", "MISMATCH", "it is missing; found text, day"),
        ("expect: {degradations: []}", "MISMATCH", "expected [], got"),
        ("expect: {steps: {log: {attempts: true}}}", "MISMATCH", "expected true, got 1"),
    ],
)
def test_invalid_case_fails_with_code_and_message(run_cases, case, code, expected_message):
    (failed,) = run_cases(f"- {{{case}}}").failed
    assert failed.code == code
    assert expected_message in " ".join(failed.problems)


def test_effect_with_referenced_output_requires_mock_and_valid_arguments(sample_project, run_cases):
    sample_project.write(
        "workflows/pay.yaml",
        """
        steps:
          who: {skill: echo_value}
          pay: {skill: charge, with: {name: "${{ steps.who.value }}"}}
        outputs: ${{ steps.pay }}
        """,
    )
    report = run_cases("[{mock: {who: {value: a}}}, {mock: {pay: {text: a}}}]", "pay")
    assert [case.code for case in report.cases] == ["MOCK_NEEDED", "INVALID_PARAMS"]
    assert sample_project.read_calls() == []


def test_mocks_apply_to_loop_items_groups_and_child_workflows(sample_project, run_cases):
    sample_project.write(
        "workflows/outer.yaml",
        """
        steps:
          each: {foreach: [1, 2, 3], steps: {get: {skill: lookup}}, outputs: "${{ steps.get.text }}"}
          group: {steps: {x: {skill: crash, with: {message: no}}}, outputs: {n: 1}}
          whole: {skill: flow}
          part: {skill: flow}
        outputs: ["${{ steps.each }}", "${{ steps.group.n }}", "${{ steps.whole.text }}", "${{ steps.part.text }}"]
        """,
    )
    report = run_cases(
        """
        - mock:
            get: {text: usual}
            each[1]/get: {text: second}
            group: {n: 7}
            whole: {text: w, day: d}
            part/fetch: {text: p}
          expect: {outputs: [[usual, second, usual], 7, w, p]}
        """,
        "outer",
    )
    assert list_failures(report) == []


def test_skill_cases_are_discovered_next_to_the_skill(sample_project):
    sample_project.write(
        "skills/sum_numbers.test.yaml",
        """
        - {inputs: {numbers: [1, 2]}, expect: {outputs: {total: 3}}}
        - {inputs: {numbers: [1]}, expect: {outputs: {total: 3}}}
        """,
    )
    sample_project.write("skills/charge.test.yaml", "- inputs: {name: a}")
    assert sample_project.engine.test().failures_by_code == {"MOCK_NEEDED": 1, "MISMATCH": 1}
    assert [case.passed for case in sample_project.engine.test("sum_numbers").cases] == [
        True,
        False,
    ]
    assert sample_project.read_calls() == []


def test_case_file_is_validated_before_any_case_runs(sample_project, run_cases):
    with pytest.raises(WorkflowError) as raised:
        run_cases("- name: fine\n- {mocks: {}, expect: {output: 1}}")
    assert [
        (finding.line, finding.message.rpartition("; ")[2]) for finding in raised.value.findings
    ] == [(2, 'did you mean "mock"?'), (2, 'did you mean "outputs"?')]
    assert sample_project.read_calls() == []
    with pytest.raises(UsageError, match=r"write them in workflows/echo_value\.test\.yaml"):
        sample_project.engine.test("echo_value")


def test_cli_reports_pass_rate_codes_and_coverage_and_writes_junit(sample_project):
    sample_project.write("workflows/flow.yaml", WORKFLOW)
    sample_project.write(
        "workflows/flow.test.yaml",
        """
        - {name: "good <&>\\e", mock: {fetch: {text: a}}}
        - {name: bad, fail: {log: NOT_FOUND}, mock: {fetch: {text: a}}}
        """,
    )
    process = sample_project.run_cli("test", "--junit", "out/junit.xml")
    assert process.status == 1
    for expected in (
        "1 of 2 cases passed (50%)",
        "1 NOT_FOUND",
        "flow.yaml:8: fetch~1 (last_good)",
        "fetch~2 (echo_text)",
    ):
        assert expected in process.stdout
    suite = ElementTree.parse(sample_project.directory / "out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite[0].get("name")) == (
        "2",
        "1",
        "good <&>?",
    )
    assert suite[1].find("failure").get("type") == "NOT_FOUND"
    assert sample_project.run_cli("test", "workflows/flow.yaml", "--json").json["pass_rate"] == 0.5


@pytest.mark.parametrize(
    "name",
    [path.stem for path in sorted((ROOT / "workflows").glob("*.yaml")) if "." not in path.stem],
)
def test_bundled_workflow_cases_pass_and_cover_every_branch(project, name):
    report = project.engine.test(name)
    assert (list_failures(report), report.unreached) == ([], [])


def test_cases_of_initialized_project_pass(project):
    project.run_cli("init")
    process = project.run_cli("test", "--json")
    assert (process.status, process.json["passed"], process.json["unreached"]) == (0, 2, [])


def test_loop_mock_accepts_list_of_item_outputs(sample_project, run_cases):
    sample_project.write(
        "workflows/loop.yaml",
        "steps: {a: {foreach: [1, 2], skill: lookup}}\noutputs: ${{ steps.a }}",
    )
    report = run_cases(
        "[{mock: {a: &all [{text: x}, {text: y}]}, expect: {outputs: *all}}, {mock: {a: [{text: x}, {}]}}]",
        "loop",
    )
    assert [case.passed for case in report.cases] == [True, False]
    assert 'the mock of "a[1]"' in report.failed[0].problems[0]
