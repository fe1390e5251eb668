"""Discovery, names and versions, settings, and the `Engine` Python API."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import skillway
from skillway import Engine, UsageError, WorkflowError, skill
from support import ROOT, wait_until


def build_skill_source(name, return_value, options=""):
    return f"from skillway import skill\n\n@skill(effect='read', name='{name}', {options})\ndef function():\n    return {return_value!r}\n"


def test_all_root_exports_resolve():
    assert len(skillway.__all__) == 30
    assert all(getattr(skillway, name) is not None for name in skillway.__all__)


def test_skill_file_shadows_no_module_and_supports_relative_imports(project):
    project.write("skills/helpers.py", "CONSTANT = 'custom'")
    project.write(
        "skills/deep/email.py",
        """
        import email.message
        from skillway import skill
        from ..helpers import CONSTANT

        @skill(effect="read")
        def get_imports():
            return [CONSTANT, email.message.__name__]
        """,
    )
    assert project.run("get_imports").outputs == ["custom", "email.message"]


def test_unversioned_name_and_alias_resolve_to_highest_version(project):
    project.write(
        "skills/a.py",
        build_skill_source("sample_skill", "nine", "version='1.9.0', aliases=['alias']"),
    )
    project.write("skills/b.py", build_skill_source("sample_skill", "ten", "version='1.10.0'"))
    assert [
        project.run(name).outputs for name in ("sample_skill", "sample_skill@1.9", "alias")
    ] == ["ten", "nine", "ten"]


def test_duplicate_name_and_version_error_lists_both_files(project):
    project.write("skills/a.py", build_skill_source("sample_skill", 1))
    project.write("workflows/other.yaml", "name: sample_skill\nsteps: {a: {value: 1}}")
    with pytest.raises(WorkflowError, match=r"other\.yaml:1.*skills/a\.py:3"):
        project.run("sample_skill")


def test_project_overrides_bundled_name_even_with_broken_file(project):
    project.write("skills/custom.py", build_skill_source("table_rows", "custom"))
    project.write(
        "skills/broken.py", "import missing_module\n" + build_skill_source("sql_query", 1)
    )
    assert project.run("table_rows").outputs == "custom"
    with pytest.raises(WorkflowError, match=r"skills/broken\.py:1:1: ModuleNotFoundError"):
        project.run("sql_query")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("\ndef broken(:\n", "bad.py:2:1: SyntaxError"),
        (
            "from skillway import skill\n@skill\ndef f(): ...",
            'bad.py:2:1: skill "f": declare its effect',
        ),
        (
            "from skillway import skill\n@skill(effect='read')\ndef f(x: 'Nope'): ...",
            "bad.py:2:1: skill \"f\": name 'Nope'",
        ),
        ("import sample", 'write "from . import sample"'),
        ("raise SystemExit", "bad.py:1:1: SystemExit"),
    ],
)
def test_broken_file_is_reported_and_affects_only_dependents(
    sample_project, text, expected_message
):
    (sample_project.directory / "skills/bad.py").write_text(text)
    sample_project.write("workflows/invalid.yaml", "steps: [")
    assert sample_project.run("echo_text", {"text": "text"}).status == "ok"
    first, second = sorted(map(str, sample_project.engine.check()))
    assert expected_message in first
    assert second.startswith("workflows/invalid.yaml:")


def test_installed_pack_registers_skills_through_entry_point(project, tmp_path):
    site_directory = tmp_path / "site"
    (site_directory / "pack-1.dist-info").mkdir(parents=True)
    (site_directory / "pack-1.dist-info/METADATA").write_text("Name: pack\nVersion: 1\n")
    (site_directory / "pack-1.dist-info/entry_points.txt").write_text(
        "[skillway.skills]\npack = my_pack\n"
    )
    (site_directory / "my_pack.py").write_text(build_skill_source("packed", "from a pack"))
    assert (
        project.run_cli("run", "packed", env={"PYTHONPATH": str(site_directory)}).stdout
        == "from a pack\n"
    )


def test_repository_as_project_does_not_load_bundled_pack_twice():
    with Engine(ROOT, durable=False) as engine:
        assert engine.check() == []
        assert not [name for name in sys.modules if name.endswith(".skillway_skills")]


def test_engine_detects_edited_and_new_workflows(sample_project):
    assert sample_project.run("steps: {a: {value: 1}}\noutputs: one").outputs == "one"
    assert sample_project.run("steps: {a: {value: 1}}\noutputs: another").outputs == "another"
    sample_project.write(
        "workflows/deep/new.yml", "steps: {a: {skill: w}}\noutputs: ${{ steps.a }}"
    )
    assert sample_project.run("new").outputs == "another"


@pytest.mark.parametrize(
    ("file", "text", "expected_message"),
    [
        (
            "skillway.yaml",
            "limits: {}\ndatabses: {}",
            'skillway.yaml:2:11: "databses" is not a known name; did you mean "databases"',
        ),
        ("skillway.yaml", "limits:\n  heavy: 0", "skillway.yaml:2:10"),
        (
            "skillway.yaml",
            "smtp: smtp://me:hunter22@host",
            'skillway.yaml:1:7: "smtp" must be an object',
        ),
        ("skillway.yaml", "model:\n  api_key: hunter22: x", "skillway.yaml:2:"),
        (".env", "A=1\n\nhunter22 oops'\n", ".env:3:1"),
    ],
)
def test_invalid_setting_error_has_file_and_line_but_no_password(
    project, file, text, expected_message
):
    project.write(file, text)
    completed = project.run_cli("list")
    assert completed.status == 2
    assert expected_message in completed.stderr
    assert "hunter22" not in completed.stderr


def test_skill_receives_only_declared_environment_variables(project, monkeypatch):
    project.write(".env", "REGION=north\nCOLOUR=red\nOTHER=x")
    project.write("skillway.yaml", "smtp: {from: me@example.org}")
    project.write(
        "skills/env.py",
        """
        from skillway import Context, skill

        @skill(effect="read", env=["REGION", "COLOUR"], optional_env=["SKILLWAY_MAIL_FROM", "ABSENT"])
        def get_env(ctx: Context):
            return dict(ctx.env)

        @skill(effect="once", env=["ABSENT"])
        def require_env(): ...

        @skill(effect="read", requires={"absent_module": "skillway[absent]"})
        def require_module(): ...
        """,
    )
    monkeypatch.setenv("COLOUR", "blue")
    assert project.run("get_env").outputs == {
        "REGION": "north",
        "COLOUR": "blue",
        "SKILLWAY_MAIL_FROM": "me@example.org",
    }
    assert project.run("require_env").error.code == "NOT_CONFIGURED"
    assert 'pip install "skillway[absent]"' in project.run("require_module").error.message


def test_run_works_inside_event_loop_and_from_multiple_threads(sample_project):
    async def run_in_event_loop():
        async with Engine(sample_project.directory) as engine:
            return engine.run("echo_text", {"text": "a"}).outputs, (
                await engine.arun("echo_text", {"text": "b"})
            ).outputs

    assert asyncio.run(run_in_event_loop()) == ({"text": "a"}, {"text": "b"})
    engine = sample_project.engine
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: engine.run("sum_numbers", {"numbers": [n]}), range(40)))
    assert [result.outputs["total"] for result in results] == list(range(40))


def test_task_cancellation_cancels_run_and_runs_finally(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        "steps: {a: {skill: block_until_logged, with: {name: a}}}\nfinally: {z: {skill: log_name, with: {name: z}}}",
    )

    async def cancel_run():
        task = asyncio.create_task(sample_project.engine.arun("w"))
        await asyncio.to_thread(wait_until, sample_project.read_calls)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel_run())
    assert (sample_project.read_calls(), sample_project.engine.runs()[0].status) == (
        ["a", "z"],
        "cancelled",
    )


def test_non_durable_engine_has_only_passed_skills_and_writes_no_files(tmp_path, monkeypatch):
    @skill(effect="once")
    def send():
        return "sent"

    monkeypatch.chdir(tmp_path)
    file = tmp_path / "w.yaml"
    file.write_text("steps: {a: {skill: send, approval: Confirm}}\noutputs: ${{ steps.a }}")
    with Engine(skills=[send], durable=False) as engine:
        assert [signature.name for signature in engine.catalogue()] == ["send"]
        assert engine.approve(engine.run(file).run_id, "a").outputs == "sent"
    assert list(tmp_path.iterdir()) == [file]
    with pytest.raises(UsageError, match="closed"):
        engine.run("send")


def test_simple_run_imports_no_heavy_modules(project):
    project.write("skills/minimal.py", build_skill_source("minimal", 1))
    project.write("workflows/w.yaml", "steps: {a: {skill: minimal}}\noutputs: ${{ steps.a }}")
    heavy_modules = "pandas pyarrow numpy openai sqlalchemy networkx typst rich".split()  # noqa: SIM905
    script = f"""if True:
        import sys, skillway
        with skillway.Engine() as engine:
            assert engine.run("w").outputs == 1
            print([name for name in {[*heavy_modules, "pydantic", "jinja2", "jsonschema"]} if name in sys.modules])
            engine.catalogue()
            print([name for name in {heavy_modules} if name in sys.modules])
    """
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=project.directory, text=True)
        == "[]\n[]\n"
    )


def test_invalid_skill_class_does_not_affect_others_in_file(project):
    classes = """
from skillway import Skill

class RequiresArguments(Skill):
    effect = "read"
    def __init__(self, pool): ...
    def execute(self): ...

class Misspelt(Skill):
    effect = "read"
    timout = 5
    def execute(self): ...
"""
    project.write("skills/mixed.py", build_skill_source("valid", 1) + classes)
    assert project.run("valid").outputs == 1
    first, second = project.engine.check()
    assert (first.line, "needs arguments" in first.message) == (9, True)
    assert (second.line, 'did you mean "timeout"' in second.message) == (14, True)


def test_hyphen_in_file_name_becomes_underscore(project):
    project.write("workflows/my-flow.yaml", "steps: {a: {value: 1}}")
    assert project.run("my_flow").status == "ok"


def test_unknown_name_suggests_reordered_words(project):
    with pytest.raises(UsageError, match="email_send"):
        project.run("send_email")


def test_multiple_of_accepts_decimal_fractions(project):
    text = "inputs: {price: {type: number, multipleOf: 0.01}}\nsteps: {a: {value: '${{ inputs.price }}'}}"
    assert [project.run(text, {"price": price}).status for price in (19.99, 10**400)] == ["ok"] * 2
    with pytest.raises(UsageError, match="multipleOf"):
        project.run("w", {"price": 19.995})
