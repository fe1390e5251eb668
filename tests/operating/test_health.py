import pytest

from support import wait_until

SKILLS = """
    import os
    from skillway import Skill, SkillError, Url, skill
    from .sample import PROJECT, append_call_log

    @skill(effect="read")
    def fetch_url(url: Url) -> str:
        append_call_log(url)
        if "down" in url and not (PROJECT / "up").exists():
            raise ConnectionRefusedError
        return "real"

    class Pool(Skill):
        effect = "read"

        def execute(self) -> str:
            return "real"

        def health_check(self):
            if (PROJECT / "unhealthy").exists():
                raise ConnectionError(f"no connection in {os.getpid()}")

    class IsolatedPool(Pool):
        isolation = "process"
"""
FETCH_WORKFLOW = """
    inputs: {url: string}
    steps:
      a:
        skill: fetch_url
        with: {url: "${{ inputs.url }}"}
        retry: {attempts: 2, delay: 1ms}
        fallback: [{value: fallback}]
    outputs: ${{ steps.a }}
"""


@pytest.fixture
def health_project(sample_project):
    sample_project.write("skills/health.py", SKILLS)
    sample_project.write("workflows/fetch_workflow.yaml", FETCH_WORKFLOW)
    sample_project.write("skillway.yaml", "health: {probe_every: 1h}")
    return sample_project


def run_fetch(health_project, url):
    return health_project.run("fetch_workflow", {"url": url}, accept="low")


def test_circuit_breaker_opens_only_for_failing_host(health_project):
    results = [run_fetch(health_project, f"http://down.example/{n}") for n in range(8)]
    assert [result.steps["a"].attempts for result in results] == [2] * 5 + [1] * 3
    assert {(result.status, result.degradations[0].cause) for result in results} == {
        ("degraded", "UNAVAILABLE")
    }
    assert len(health_project.read_calls()) == 9
    assert run_fetch(health_project, "http://up.example").outputs == "real"
    assert list(health_project.engine.down()) == ["fetch_url at down.example"]
    assert [
        check.status for check in health_project.engine.doctor() if "down.example" in check.subject
    ] == ["problem"]


def test_successful_probe_closes_circuit_breaker(health_project):
    health_project.write("skillway.yaml", "health: {probe_every: 20ms, failures: 2}")
    wait_until(
        lambda: run_fetch(health_project, "http://down.example") and health_project.engine.down()
    )
    health_project.write("up", "")
    wait_until(lambda: run_fetch(health_project, "http://down.example").status == "ok")
    assert (
        health_project.engine.down(),
        run_fetch(health_project, "http://down.example").status,
    ) == ({}, "ok")


def test_retries_of_one_run_or_one_bad_argument_do_not_block_other_calls(health_project):
    retrying_workflow = "steps: {a: {skill: count, with: {name: n, fail_until: 20}, retry: {attempts: 20, delay: 0}}}"
    assert health_project.run(retrying_workflow).status == "ok"
    for _ in range(7):
        health_project.run("count", {"name": "bad", "fail_until": 99})
    assert health_project.read_calls().count("bad") == 5
    assert health_project.run("count", {"name": "good"}).status == "ok"


@pytest.mark.parametrize("name", ["pool", "isolated_pool"])
def test_engine_repeats_health_checks_of_used_skills(health_project, name):
    health_project.write("skillway.yaml", "health: {check_every: 10ms, probe_every: 10ms}")
    assert health_project.run(name).outputs == "real"
    unhealthy = health_project.write("unhealthy", "")
    wait_until(health_project.engine.down)
    assert "no connection" in health_project.run(name).error.message
    unhealthy.unlink()
    wait_until(lambda: health_project.run(name).status == "ok")


def test_doctor_reports_missing_requirements_with_hints(health_project):
    health_project.write("unhealthy", "")
    health_project.write(
        "skillway.yaml",
        "databases: {missing: missing.sqlite, locked: 'postgresql://a:${{ secrets.DB_PASSWORD }}@localhost/x'}",
    )
    health_project.write("skills/broken.py", "import missing_module")
    health_project.write(
        "skills/requirements.py",
        """
        from skillway import program, skill

        @skill(effect="read", env=["SHOP_KEY"])
        def require_env() -> None: ...

        @skill(effect="read", requires={"no_such_module": "no-such-package"})
        def require_module() -> None: ...

        @program(["no-such-program"], effect="read")
        def run_program() -> str: ...
        """,
    )
    health_project.write(
        "workflows/w.yaml",
        "steps: {a: {skill: sql_query, with: {database: undefined, query: SELECT 1, params: {a: '${{ secrets.TOKEN }}'}}}}",
    )
    completed = health_project.run_cli("doctor", "--json")
    problems = [
        f"{check['subject']}: {check['message']}"
        for check in completed.json
        if check["status"] == "problem"
    ]
    expected = [
        "skills/broken.py: line 1: ModuleNotFoundError",
        "w: the secret TOKEN is not set",
        'w: no database is called "undefined"',
        "skillway.yaml: databases: the secret DB_PASSWORD is not set",
        "require_env: needs SHOP_KEY; set",
        'require_module: needs no_such_module; run: pip install "no-such-package"',
        "run_program: ",
        "pool: its health check failed: ConnectionError",
        "isolated_pool: its health check failed: ConnectionError",
        "database missing: ",
        "database locked: the secret",
    ]
    assert (
        completed.status,
        [line[: len(prefix)] for line, prefix in zip(problems, expected, strict=True)],
    ) == (1, expected)
    assert len({line.split()[-1] for line in problems if "no connection" in line}) == 2


def test_doctor_reports_unused_missing_requirement_as_note(project):
    project.run_cli("init")
    completed = project.run_cli("doctor")
    assert (completed.status, completed.stdout.splitlines()[-1]) == (0, "Found no problems.")
    assert "note     email_send: needs SKILLWAY_SMTP_URL" in completed.stdout
    assert not (project.directory / ".skillway/store.sqlite").exists()
