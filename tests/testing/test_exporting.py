import pytest

from random_workflows import RANDOM_SKILLS, resolve_waits, write_workflows
from skillway import UsageError

PERSON = {
    "first_name": "Marguerite",
    "customerName": "Wei Zhang",
    "姓名": "张伟",
    "phone": 4915112345678,
    "address": "12 Rue Haute",
    "remark": "Marguerite (m.d@corp.example.org, +44 20 7946 0958, 13812345678) paid with "
    "4111 1111 1111 1111 or DE89 3704 0044 0532 0130 00 from 203.0.113.9; 张伟同意",
    "order": "A-2026-000123 of 2026-03-01 for 1234567.89",
}


def test_exported_case_masks_secrets_and_personal_data_and_passes(sample_project):
    sample_project.write(".env", "API_TOKEN=s3cr3t-Value-123")
    result = sample_project.run(
        """
        inputs: {person: object, url: string}
        steps:
          echo: {skill: echo_value, with: {value: ["${{ inputs.person }}", "${{ inputs.url }}", "${{ secrets.API_TOKEN }}"]}}
          file: {skill: make_file, with: {text: a}}
        outputs:
          first: ${{ steps.echo.value[0].first_name }}
          loud: ${{ inputs.person.first_name | reverse }}
          file: ${{ steps.file.text }}
        """,
        {"person": PERSON, "url": "https://me:Pa55word-9@example.com"},
    )
    exported = sample_project.engine.export_case(result.run_id)
    for sensitive in (
        "Marguerite",
        "etireugraM",
        "Zhang",
        "张伟",
        "4915112345678",
        "Haute",
        "corp.example",
        "7946",
        "13812345678",
        "4111",
        "DE89",
        "113.9",
        "s3cr3t",
        "Pa55",
        str(sample_project.directory),
    ):
        assert sensitive not in exported.yaml
    assert exported.case["inputs"]["person"]["order"] == PERSON["order"]
    assert (
        exported.case["expect"]["outputs"]["first"]
        == exported.case["inputs"]["person"]["first_name"]
    )
    assert exported.problems == []


def test_cli_appends_case_to_workflow_case_file(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        """
        steps:
          flaky: {skill: count, with: {name: n, fail_until: 2}, retry: {delay: 1ms}}
          poll: {skill: count, with: {name: p}, expect: output.total == 3, retry: {delay: 1ms}}
          part: {skill: degrade_output, with: {confidence: 0.5, value: 0.00000001}}
          pay: {skill: charge, with: {name: pay}}
        outputs: {n: "${{ steps.flaky.total + steps.poll.total }}", v: "${{ steps.part.value }}"}
        """,
    )
    sample_project.write(
        "workflows/w.test.yaml",
        "- {name: mine, fail: {flaky: INTERNAL}, mock: {poll: {total: 3}}, expect: {status: failed}}",
    )
    sample_project.run_cli("run", "w", "--run-id", "real")
    calls = sample_project.read_calls()
    assert sample_project.run_cli("runs", "export", "real", "--save").status == 0
    report = sample_project.run_cli("test", "--json").json
    assert (report["passed"], report["failed"], sample_project.read_calls()) == (2, 0, calls)
    assert sample_project.run_cli("runs", "export", "real", "--json").json[0]["expect"] == {
        "status": "degraded",
        "tag": "medium",
        "outputs": {"n": 5, "v": 1e-8},
    }


@pytest.mark.parametrize("seed", range(12))
def test_random_run_exports_as_passing_case(project, seed):
    project.write("skills/random.py", RANDOM_SKILLS)
    result = resolve_waits(project, project.run(write_workflows(project, seed)))
    exported = project.engine.export_case(result.run_id)
    assert (exported.problems, exported.case["expect"]["status"]) == ([], result.status)


def test_export_rejects_cancelled_run(sample_project):
    run_id = sample_project.run("steps: {a: {approval: Go?, value: 1}}").run_id
    sample_project.engine.cancel(run_id)
    with pytest.raises(UsageError, match="is cancelled"):
        sample_project.engine.export_case(run_id)
