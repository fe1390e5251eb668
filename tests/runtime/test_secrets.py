"""A secret is visible only to the skill that receives it."""

from urllib.parse import quote, quote_plus

import pytest

SECRET = "p@ss w0rd/&é-9f2"
SECRET_ENCODINGS = [SECRET, quote(SECRET, safe=""), quote_plus(SECRET), "w0rd"]

SKILLS = """
    import logging
    from skillway import Context, Database, Url, skill
    from .sample import PROJECT

    @skill(effect="read")
    def leak_value(value: str, ctx: Context, url: Url = "http://x"):
        (PROJECT / "received").write_text(f"{value} {url}")
        print(value)
        logging.warning("by another logger: %s", value)
        ctx.log.warning("using %s", url)
        ctx.progress(value)
        ctx.degrade("high", f"could not use {value}")
        return {"echo": [value, url]}

    @skill(effect="read", env=["TOKEN"])
    def leak_env(ctx: Context):
        raise ValueError(dict(ctx.env))

    @skill(effect="read")
    def connect(database: Database):
        raise ConnectionError(f"cannot reach {database}")
    """


@pytest.fixture
def secret_project(sample_project):
    sample_project.write("skills/leaky.py", SKILLS)
    sample_project.write(".env", f"TOKEN='{SECRET}'")
    return sample_project


def run_and_assert_redacted(project, *args):
    completed = project.run_cli(*args, "--json", "--log", "log.jsonl")
    show_result = project.run_cli("runs", "show", completed.json["run_id"])
    files = [project.directory / "log.jsonl", *(project.directory / ".skillway").rglob("*")]
    stored_text = b"".join(path.read_bytes() for path in files if path.is_file()).decode(
        errors="replace"
    )
    all_output = (
        completed.stdout + completed.stderr + show_result.stdout + show_result.stderr + stored_text
    )
    assert [encoding for encoding in SECRET_ENCODINGS if encoding in all_output] == []
    return completed.json


def test_secret_is_passed_by_reference_through_child_workflows(secret_project):
    secret_project.write(
        "workflows/inner.yaml",
        """
        inputs: {token: string}
        steps:
          a:
            skill: leak_value
            with: {value: "Bearer ${{ inputs.token }}", url: "http://x/?key=${{ inputs.token }}"}
            fallback: [{last_good: 1h}]
        outputs: ["${{ steps.a.echo }}", "${{ inputs.token }}"]
        """,
    )
    secret_project.write(
        "workflows/w.yaml",
        "steps: {a: {skill: inner, with: {token: '${{ secrets.TOKEN }}'}}}\noutputs: ${{ steps.a }}",
    )
    outputs = run_and_assert_redacted(secret_project, "run", "w")["outputs"]
    assert outputs == [["Bearer ***", "http://x/?key=***"], "${{ secrets.TOKEN }}"]
    assert (
        secret_project.directory / "received"
    ).read_text() == f"Bearer {SECRET} http://x/?key={SECRET_ENCODINGS[1]}"


@pytest.mark.parametrize(
    "step",
    [
        "{skill: crash, with: {message: 'refused ${{ secrets.TOKEN }}'}}",
        "{skill: sum_numbers, with: {numbers: ['${{ secrets.TOKEN }}']}}",
        "{skill: leak_env}",
        "{skill: echo_text, with: {text: '${{ secrets.TOKEN }}'}, approval: Confirm}",
        "{skill: connect, with: {database: inline}}",
        "{skill: connect, with: {database: referenced}}",
    ],
)
def test_errors_tracebacks_approvals_and_settings_redact_secret(secret_project, step):
    inline_url = f"postgresql://me:{SECRET_ENCODINGS[1]}@db/x"
    secret_project.write(
        "skillway.yaml",
        f"databases:\n  inline: {inline_url}\n  referenced: postgresql://me:${{{{ secrets.TOKEN }}}}@db/x",
    )
    secret_project.write("workflows/w.yaml", f"steps: {{a: {step}}}")
    assert run_and_assert_redacted(secret_project, "run", "w")["status"] in ("failed", "waiting")


def test_secret_input_is_not_stored_and_survives_suspension(secret_project):
    secret_project.write(
        "workflows/w.yaml",
        "inputs: {t: string}\nsteps: {a: {approval: Go, skill: leak_value, with: {value: '${{ inputs.t }}'}}}",
    )
    run_id = run_and_assert_redacted(secret_project, "run", "w", f"t={SECRET}")["run_id"]
    run_and_assert_redacted(secret_project, "approve", run_id, "a")
    assert (secret_project.directory / "received").read_text().startswith(SECRET)


def test_input_cannot_forge_secret_reference(secret_project):
    workflow = "inputs: {t: {}}\nsteps: {a: {skill: echo_value, with: {value: '${{ inputs.t }}'}}, b: {skill: echo_value, with: {value: '${{ secrets.TOKEN }}'}}}\noutputs: ${{ steps.a.value }}"
    assert (
        secret_project.run(workflow, {"t": "${{ secrets.TOKEN }}"}).outputs
        == "${{ secrets.TOKEN }}"
    )


@pytest.mark.both_hosts
def test_password_in_input_url_is_stored_only_until_run_ends(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        "inputs: {url: string}\nsteps: {a: {approval: Go, skill: log_name, with: {name: '${{ inputs.url }}'}}}",
    )
    url = f"postgresql://me:{SECRET_ENCODINGS[1]}@db/x"
    run_id = sample_project.run_cli("run", "w", f"url={url}", "--json").json["run_id"]
    assert (
        run_and_assert_redacted(sample_project, "approve", run_id, "a")["status"],
        sample_project.read_calls(),
    ) == ("ok", [url])
    assert "give that input again" in sample_project.run_cli("rerun", run_id).stderr
    assert sample_project.run_cli("rerun", run_id, f"url={url}").status == 0


def test_missing_secret_fails_preflight_unless_step_has_fallback(secret_project):
    steps = "steps: {pay: {skill: charge, with: {name: pay}}, a: {needs: [pay], skill: echo_text, with: {text: '${{ secrets.TOKN }}'}"
    error = secret_project.run(steps + "}}").error
    assert (error.code, error.step, secret_project.read_calls()) == ("NOT_CONFIGURED", "a", [])
    assert 'did you mean "TOKEN"' in error.message
    assert (
        secret_project.run(steps + ", fallback: [{skip: true}]}}").degradations[0].cause
        == "NOT_CONFIGURED"
    )


def test_non_secret_settings_are_not_redacted(sample_project):
    sample_project.write(".env", "REGION=eu-west-1\nDEBUG=1\nSORT_KEY=customer_id")
    sample_project.write(
        "skillway.yaml", "databases: {main: 'postgresql://postgres:postgres@db/x'}"
    )
    assert (
        sample_project.run("echo_text", {"text": "postgres in eu-west-1 by customer_id"}).outputs[
            "text"
        ]
        == "postgres in eu-west-1 by customer_id"
    )
