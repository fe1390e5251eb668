"""Sandbox restrictions on untrusted callers and on steps that read model output."""

import pytest

from skillway import Caller, UsageError
from skillway.language.findings import Source

MODEL_CALLER = Caller("model")

SKILLS = """
    from skillway import Database, OutputPath, Table, skill

    @skill(effect="idempotent")
    def save_file(path: OutputPath):
        path.write_text("x")

    @skill(effect="read")
    def connect(database: Database):
        return database

    @skill(effect="read")
    def count_rows(table: Table):
        return len(table)

    @skill(effect="read")
    def llm_pick(text: str):
        return text

    @skill(effect="read", permissions=["finance.query"])
    def query_salaries(): ...
    """


@pytest.fixture
def sandbox_project(sample_project):
    sample_project.write("skills/restricted.py", SKILLS)
    sample_project.write(
        "skillway.yaml",
        """
        databases: {main: "postgresql://db/x"}
        roles: {analyst: [finance.query]}
        allow: {hosts: ["127.0.0.1:8123"], effects: [save_file, allowed]}
        """,
    )
    for name in (".env", "data/ok.txt", "data/.hidden", "../outside.txt", "workflows/x.txt"):
        sample_project.write(name, "A=1")
    (sample_project.directory / "link.txt").symlink_to(
        sample_project.directory.parent / "outside.txt"
    )
    return sample_project


def get_error_code(project, name, caller=MODEL_CALLER, **inputs):
    error = project.run(name, inputs, caller=caller).error
    return error and error.code


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "skillway.yaml",
        "skills/sample.py",
        "workflows/x.txt",
        "data/.hidden",
        "data/../.env",
        "../outside.txt",
        "../absent",
        "link.txt",
        ".skillway/store.sqlite",
        ".",
        "data",
    ],
)
def test_untrusted_caller_reads_only_non_hidden_project_data_files(sandbox_project, path):
    assert get_error_code(sandbox_project, "read_file", path="data/ok.txt") is None
    assert get_error_code(sandbox_project, "read_file", path=path) == "PERMISSION_DENIED"
    assert get_error_code(sandbox_project, "count_rows", table=path) == "PERMISSION_DENIED"
    assert (
        get_error_code(sandbox_project, "count_rows", table={"path": path, "columns": []})
        == "PERMISSION_DENIED"
    )
    assert (
        get_error_code(sandbox_project, "connect", database=f"sqlite:///{path}")
        == "PERMISSION_DENIED"
    )


def test_untrusted_caller_reads_only_artifacts_of_its_runs(sandbox_project):
    path = sandbox_project.run("make_file", {"text": "x"}, caller=MODEL_CALLER).outputs["text"]
    assert get_error_code(sandbox_project, "read_file", path=path) is None
    assert (
        get_error_code(sandbox_project, "read_file", Caller("other"), path=path)
        == "PERMISSION_DENIED"
    )


def test_untrusted_caller_writes_only_under_output_directory(sandbox_project):
    assert get_error_code(sandbox_project, "save_file", path="output/a/b.txt") is None
    for path in ("b.txt", "output/../skills/x.py", "output/.env", "output"):
        assert get_error_code(sandbox_project, "save_file", path=path) == "PERMISSION_DENIED"


def test_untrusted_caller_is_denied_local_hosts_outside_allowlist(sandbox_project):
    """The skill only returns the URL; it opens no connection."""
    assert get_error_code(sandbox_project, "echo_url", url="http://127.0.0.1:8123/x") is None
    for url in (
        "http://127.0.0.1:9",
        "http://localhost",
        "http://2130706433",
        "http://[::ffff:127.0.0.1]",
        "file:///x",
        "http://127.0.0.1:9\\@127.0.0.1:8123",
    ):
        assert get_error_code(sandbox_project, "echo_url", url=url) == "PERMISSION_DENIED"


def test_untrusted_caller_uses_only_configured_database_names(sandbox_project):
    assert (
        sandbox_project.run("connect", {"database": "main"}, caller=MODEL_CALLER).outputs
        == "postgresql://db/x"
    )
    for database in ("postgresql://db/x", "sqlite:///file:../x?uri=true"):
        assert get_error_code(sandbox_project, "connect", database=database) == "PERMISSION_DENIED"


def test_only_literal_arguments_of_installed_workflow_are_exempt(sandbox_project):
    literal_workflow = "steps: {a: {skill: read_file, with: {path: ../outside.txt}}}"
    assert get_error_code(sandbox_project, literal_workflow) is None
    assert (
        get_error_code(
            sandbox_project,
            literal_workflow.replace("../outside.txt", "\"${{ '../outside.txt' }}\""),
        )
        == "PERMISSION_DENIED"
    )
    assert (
        sandbox_project.engine.run(
            Source("w.yaml", literal_workflow), caller=MODEL_CALLER
        ).error.code
        == "PERMISSION_DENIED"
    )


def test_step_reading_model_output_is_sandboxed_in_trusted_run(sandbox_project):
    workflow = """
        steps:
          pick: {skill: SKILL, with: {text: ../outside.txt}}
          forwarded: {value: "${{ steps.pick.text if steps.pick is mapping else steps.pick }}"}
          read: {skill: read_file, with: {path: "${{ steps.forwarded }}"}}
        """
    assert sandbox_project.run(workflow.replace("SKILL", "echo_text")).status == "ok"
    assert (
        sandbox_project.run(workflow.replace("SKILL", "llm_pick")).error.code == "PERMISSION_DENIED"
    )


def test_side_effect_needs_independent_approval_and_caller_stays_untrusted(sandbox_project):
    workflow = """
        steps:
          pay: {skill: charge, with: {name: pay}}
          read: {needs: [pay], skill: read_file, with: {path: "${{ '.env' }}"}}
        """
    waiting = sandbox_project.run(workflow, caller=MODEL_CALLER)
    assert (waiting.waiting[0].arguments, sandbox_project.read_calls()) == ({"name": "pay"}, [])
    for approver in (MODEL_CALLER, Caller("other_user")):
        with pytest.raises(UsageError) as exc_info:
            sandbox_project.engine.approve(waiting.run_id, "pay", by=approver)
        assert exc_info.value.code == "PERMISSION_DENIED"
    assert sandbox_project.engine.approve(waiting.run_id, "pay").error.code == "PERMISSION_DENIED"
    assert sandbox_project.read_calls() == ["pay"]


def test_allowlist_skips_approval_for_installed_workflow_but_not_same_named_plan(sandbox_project):
    text = "steps: {pay: {skill: charge, with: {name: pay}}}"
    sandbox_project.write("workflows/allowed.yaml", text)
    assert sandbox_project.run("allowed", caller=MODEL_CALLER).status == "ok"
    assert (
        sandbox_project.engine.run(Source("allowed.yaml", text), caller=MODEL_CALLER).status
        == "waiting"
    )


def test_plan_cannot_reference_secrets(sandbox_project):
    plan = Source("plan.yaml", "steps: {a: {skill: echo_text, with: {text: '${{ secrets.A }}'}}}")
    with pytest.raises(UsageError, match="cannot use secrets"):
        sandbox_project.engine.run(plan, caller=MODEL_CALLER)


def test_missing_permission_fails_preflight(sandbox_project):
    workflow = (
        "steps: {a: {skill: log_name, with: {name: a}}, b: {needs: [a], skill: query_salaries}}"
    )
    assert (get_error_code(sandbox_project, workflow), sandbox_project.read_calls()) == (
        "PERMISSION_DENIED",
        [],
    )
    assert get_error_code(sandbox_project, "w", Caller("ann", ["analyst"])) is None
    assert not {"w", "query_salaries"} & {
        signature.name for signature in sandbox_project.engine.catalogue(MODEL_CALLER)
    }


def test_untrusted_caller_cannot_read_or_cancel_other_callers_run(sandbox_project):
    sandbox_project.run("steps: {a: {approval: Go, value: 1}}", run_id="other_run")
    with pytest.raises(UsageError, match="is taken"):
        sandbox_project.run("echo_value", run_id="other_run", caller=MODEL_CALLER)
    with pytest.raises(UsageError, match="only its own"):
        sandbox_project.engine.cancel("other_run", by=MODEL_CALLER)


@pytest.mark.parametrize(
    "extra_steps",
    [
        """
          loop: {foreach: ["${{ steps.pick }}"], skill: fail, fallback: [{skip: true}]}
          read: {skill: read_file, with: {path: "${{ outcome.loop.failed[0].item }}"}}
        """,
        """
          read:
            skill: llm_pick
            with: {text: ../outside.txt}
            expect: false
            undo: {skill: read_file, with: {path: "${{ output }}"}}
        """,
    ],
    ids=["outcome", "undo"],
)
def test_model_output_taint_propagates_through_outcome_and_undo(sandbox_project, extra_steps):
    result = sandbox_project.run(
        "\n        steps:\n          pick: {skill: llm_pick, with: {text: ../outside.txt}}"
        + extra_steps
    )
    assert [*result.cleanup_errors, result.error][0].code == "PERMISSION_DENIED"


def test_pathlib_parameter_is_sandboxed(project):
    project.write("skillway.yaml", "allow: {effects: [truncate_file]}")
    project.write(
        "skills/paths.py",
        """
        from pathlib import Path
        from skillway import skill

        @skill(effect="read")
        def read_first(paths: list[Path] | None) -> str:
            return paths[0].read_text()

        @skill(effect="idempotent")
        def truncate_file(path: Path) -> None:
            path.write_text("")
        """,
    )
    env_path = str(project.write(".env", "A=b"))
    project.write("notes.txt", "open"), project.write("output/old.txt", "old")
    calls = [
        ("read_first", {"paths": [env_path]}),
        ("read_first", {"paths": ["notes.txt"]}),
        ("truncate_file", {"path": "notes.txt"}),
        ("truncate_file", {"path": "output/old.txt"}),
    ]
    assert [project.run(*call, caller=Caller("bo")).status for call in calls] == [
        "failed",
        "ok",
    ] * 2
    assert project.run(*calls[0]).outputs == "A=b"


@pytest.mark.parametrize(
    "schema",
    [
        '{type: string, pattern: "^(a|aa)+$", default: TEXT}',
        '{type: object, patternProperties: {"^(a|aa)+$": {}}, additionalProperties: false, default: {TEXT: 1}}',
    ],
)
def test_backtracking_pattern_cannot_hang_checker(project, schema):
    text = f"inputs: {{a: {schema.replace('TEXT', 'a' * 60 + 'b')}}}\nsteps: {{b: {{value: '${{{{ inputs.a }}}}'}}}}"
    assert [
        finding.severity for finding in project.engine.check(project.write("w.yaml", text))
    ] == ["error"]
