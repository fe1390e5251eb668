import sqlite3
from contextlib import closing

import pytest

from skillway import Caller, UsageError

SETTINGS = """
    databases: {sales: sales.sqlite, payroll: payroll.sqlite}
    allow: {effects: [file_write]}
    roles:
      analyst: [finance.query]
      manager: []
      north: {permissions: [finance.query], folders: [data/north, output/north], databases: [sales]}
      south: {folders: [data/south]}
"""
SKILLS = """
    from skillway import skill

    @skill(effect="read", permissions=["finance.query"])
    def query_ledger() -> int:
        return 1
"""
ANALYST, NORTH_USER = Caller("ann", ["analyst"]), Caller("nia", ["north", "analyst"])


@pytest.fixture
def roles_project(sample_project):
    sample_project.write("skillway.yaml", SETTINGS)
    sample_project.write("skills/money.py", SKILLS)
    sample_project.write("workflows/inner.yaml", "steps: {a: {skill: query_ledger}}")
    sample_project.write(
        "workflows/outer.yaml",
        "steps: {first: {skill: log_name, with: {name: ran}}, b: {needs: [first], skill: inner}}",
    )
    for name in ("north", "south"):
        sample_project.write(f"data/{name}/a.txt", name)
    for name in ("sales", "payroll"):
        with closing(sqlite3.connect(sample_project.directory / f"{name}.sqlite")) as database:
            database.execute("CREATE TABLE t (n)")
    return sample_project


def run_as(roles_project, caller, name, **inputs):
    result = roles_project.run(name, inputs, caller=caller)
    return result.error.code if result.error else result.status


def test_preflight_checks_permissions_through_child_workflows(roles_project):
    denied = roles_project.run_cli("run", "outer", "--caller", "bob", "--json")
    assert (denied.status, denied.json["error"]["code"], roles_project.read_calls()) == (
        1,
        "PERMISSION_DENIED",
        [],
    )
    assert roles_project.run_cli("run", "outer", "--caller", "ann", "--role", "analyst").status == 0
    assert "outer" not in roles_project.run_cli("list", "--caller", "bob").stdout
    assert (
        'did you mean "analyst"'
        in roles_project.run_cli("run", "outer", "--role", "analist").stderr
    )


def test_role_restricts_caller_to_its_directories(roles_project):
    (roles_project.directory / "data/north/link.txt").symlink_to("../south/a.txt")
    paths = [
        "data/north/a.txt",
        "data/south/a.txt",
        "data/north/../south/a.txt",
        "data/north/link.txt",
    ]
    assert [run_as(roles_project, NORTH_USER, "read_file", path=path) for path in paths] == [
        "ok",
        *["PERMISSION_DENIED"] * 3,
    ]
    assert (
        run_as(roles_project, NORTH_USER, "file_list", folder="data/north") == "PERMISSION_DENIED"
    )
    for caller in (
        ANALYST,
        Caller("both", ["north", "south"]),
        Caller("root", ["north"], trusted=True),
    ):
        assert run_as(roles_project, caller, "read_file", path=paths[1]) == "ok"
    write_outcomes = [
        run_as(roles_project, NORTH_USER, "file_write", path=path, text="a")
        for path in ("output/north/a.txt", "output/a.txt")
    ]
    assert write_outcomes == ["ok", "PERMISSION_DENIED"]
    artifact_workflow = "steps: {a: {skill: make_file, with: {text: a}}, b: {skill: read_file, with: {path: '${{ steps.a.text }}'}}}"
    assert run_as(roles_project, NORTH_USER, artifact_workflow) == "ok"


def test_role_restricts_databases_even_for_workflow_literals(roles_project):
    names = ["sales", "payroll", "payroll.sqlite"]
    assert [
        run_as(roles_project, NORTH_USER, "sql_query", database=name, query="SELECT 1")
        for name in names
    ] == ["ok", *["PERMISSION_DENIED"] * 2]
    literal_workflow = "steps: {a: {skill: sql_query, with: {database: payroll, query: SELECT 1}}}"
    assert [
        run_as(roles_project, caller, literal_workflow) for caller in (NORTH_USER, ANALYST)
    ] == ["PERMISSION_DENIED", "ok"]


def summarize_audit(entries):
    return [
        (entry["who"], entry["action"], entry["what"], entry["outcome"])
        for entry in reversed(entries)
    ]


def test_audit_log_records_calls_denials_and_approvals_and_survives_pruning(roles_project):
    engine = roles_project.engine
    roles_project.run("outer", caller=Caller("bob"))
    roles_project.run("read_file", {"path": ".env"}, caller=ANALYST)
    run_id = roles_project.run(
        "steps: {pay: {approval: {text: Go?, role: manager}, skill: charge, with: {name: private}}}",
        caller=ANALYST,
    ).run_id
    with pytest.raises(UsageError):
        engine.approve(run_id, "pay", by=ANALYST)
    engine.approve(run_id, "pay", by=Caller("max", ["manager"]))
    expected = [
        ("bob", "refusal", "outer", "PERMISSION_DENIED"),
        ("ann", "run", "read_file", "PERMISSION_DENIED"),
        ("ann", "refusal", "read_file@1.0.0", "PERMISSION_DENIED"),
        ("ann", "run", "w", "ok"),
        ("ann", "refusal", "approve", "PERMISSION_DENIED"),
        ("max", "decision", "charge@1.0.0", "approve"),
        ("ann", "call", "charge@1.0.0", "ok"),
    ]
    entries = engine.audit()
    assert summarize_audit(entries) == expected
    assert (entries[0].run_id, entries[0].step, type(entries[0].seconds)) == (run_id, "pay", float)
    assert len(engine.prune(0)) == 3
    assert engine.audit() == entries
    assert "private" not in repr(entries)
    assert summarize_audit(
        roles_project.run_cli(
            "audit", "--json", "--who", "ann", "--action", "refusal", "--limit", "1"
        ).json
    ) == [expected[4]]
    assert summarize_audit(engine.audit(what="charge", run_id=run_id)) == expected[5:]
    assert "max  decision" in roles_project.run_cli("audit").stdout


def test_newest_audit_entry_can_belong_to_old_run(roles_project):
    old_run_id = roles_project.run("steps: {a: {approval: Go?, skill: echo_value}}").run_id
    for _ in range(120):
        roles_project.run("echo_value")
    roles_project.engine.cancel(old_run_id)
    newest, *others = roles_project.engine.audit(limit=3)
    assert (newest.action, newest.run_id, len(others)) == ("cancel", old_run_id, 2)
