"""Worker processes that share only the store."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pypdf
import pytest

from fleet import find_free_port, is_port_open
from skillway import Caller
from support import ROOT, wait_for_exit, wait_until

PID_SKILLS = """
    import asyncio, os
    from skillway import skill
    from .sample import append_call_log

    @skill(effect="read", weight="heavy", domain="compute")
    def get_heavy_pid() -> int:
        return os.getpid()

    @skill(effect="read", concurrency=1)
    async def get_exclusive_pid() -> int:
        append_call_log("in")
        await asyncio.sleep(0.05)
        append_call_log("out")
        return os.getpid()
"""


def test_sales_report_runs_on_two_workers_and_is_transferred_to_the_caller(fleet):
    caller = fleet.caller
    subprocess.run(
        [sys.executable, ROOT / "examples/sales_database.py", caller.directory / "sales.sqlite"],
        check=True,
    )
    with closing(sqlite3.connect(caller.directory / "sales.sqlite")) as database:
        total = round(database.execute("SELECT sum(amount) FROM sales").fetchone()[0], 2)
    fleet.start_worker("--domain", "databases"), fleet.start_worker("--without-domain", "databases")
    result = caller.run_cli("run", "export_sales_report", "database=sales.sqlite", "--json").json
    report = Path(result["outputs"]["report"])
    assert (
        result["status"],
        result["outputs"]["total"],
        report.is_relative_to(caller.directory),
    ) == (
        "ok",
        total,
        True,
    )
    assert f"{total:,.2f}" in pypdf.PdfReader(report).pages[0].extract_text()

    (caller.directory / "sales.sqlite").unlink()
    cached_result = caller.run("export_sales_report", {"database": "sales.sqlite"}, accept="medium")
    assert (cached_result.degradations[0].used, cached_result.outputs["total"]) == (
        "last_good",
        total,
    )
    assert "last good" in pypdf.PdfReader(cached_result.outputs["report"]).pages[0].extract_text()


def test_killed_worker_loses_no_result_and_repeats_no_once_call(fleet):
    fleet.write(
        "workflows/w.yaml",
        """
        steps:
          first: {skill: charge, with: {name: first}}
          file: {needs: [first], skill: make_file, with: {text: kept}}
          slow: {needs: [file], skill: block_until_logged, with: {name: slow, until: go}}
          pay: {needs: [file], skill: charge, with: {name: pay, until: go}}
          read: {needs: [slow], skill: read_file, with: {path: "${{ steps.file.text }}"}}
          last: {needs: [pay, read], skill: charge, with: {name: last}}
        outputs: ${{ steps.read.text }}
        """,
    )
    killed_worker, caller = fleet.start_worker(), fleet.caller
    run_process = caller.start("run", "w", "--run-id", "r", "--json")
    wait_until(lambda: {"slow", "pay"} <= set(caller.read_calls()))
    fleet.start_worker()
    killed_worker.process.kill()
    wait_until(lambda: caller.read_calls().count("slow") == 2)
    caller.run("log_name", {"name": "go"})
    cli_result = wait_for_exit(run_process)
    assert (cli_result.status, cli_result.json["waiting"][0]["reason"]) == (4, "outcome_unknown")
    assert caller.run_cli("resume", "r", "--done", "pay", "--json").json["outputs"] == "kept"
    assert sorted(caller.read_calls()) == ["first", "go", "last", "pay", "slow", "slow"]


def test_sigterm_drains_the_workers_active_calls(fleet):
    stopping_worker, caller = fleet.start_worker(), fleet.caller
    run_process = caller.start("run", "charge", "name=pay", "until=go")
    wait_until(caller.read_calls)
    fleet.start_worker()
    stopping_worker.process.send_signal(signal.SIGTERM)
    assert "Stopping" in stopping_worker.process.stderr.readline()
    caller.run("log_name", {"name": "go"})
    assert (wait_for_exit(run_process).status, wait_for_exit(stopping_worker.process).status) == (
        0,
        0,
    )


def test_workers_filter_by_weight_and_share_a_concurrency_limit(fleet):
    fleet.write("skills/pids.py", PID_SKILLS)
    light_worker, heavy_worker = (
        fleet.start_worker("--weight", "light"),
        fleet.start_worker("--weight", "heavy"),
    )
    second_light_worker = fleet.start_worker("--weight", "light")
    light_pids, heavy_pids = (
        set(
            fleet.caller.run(
                f"steps: {{a: {{foreach: '${{{{ range(12) }}}}', skill: {name}}}}}\noutputs: ${{{{ steps.a }}}}"
            ).outputs
        )
        for name in ("get_exclusive_pid", "get_heavy_pid")
    )
    assert (light_pids, heavy_pids) == (
        {light_worker.process.pid, second_light_worker.process.pid},
        {heavy_worker.process.pid},
    )
    assert fleet.caller.read_calls() == ["in", "out"] * 12
    assert 'did you mean "compute"' in light_worker.run_cli("worker", "--domain", "computer").stderr


def test_call_without_a_worker_is_reported_and_can_be_cancelled(fleet):
    fleet.write("skills/pids.py", PID_SKILLS.replace('"read", weight', '"once", weight'))
    fleet.write("workflows/w.yaml", "steps: {a: {skill: get_heavy_pid}}")
    fleet.start_worker("--weight", "light")
    run_process = fleet.caller.start("run", "w", "--json")
    assert "no worker serves heavy skills of the domain compute" in run_process.stderr.readline()
    assert "heavy skills" in fleet.caller.run_cli("doctor").stdout
    run_process.send_signal(signal.SIGINT)
    assert wait_for_exit(run_process).json["steps"]["a"]["status"] == "cancelled"


def test_secrets_resolve_on_workers_and_never_enter_a_history(fleet):
    fleet.write(
        "skills/secret.py",
        """
        from skillway import skill

        @skill(effect="read")
        def sign(text: str) -> list[str | int]:
            if text.startswith("fail"):
                raise RuntimeError(text)
            return [text, len(text)]
        """,
    )
    fleet.write(
        "workflows/w.yaml",
        """
        inputs: {url: string}
        steps:
          a: {skill: sign, with: {text: "Bearer ${{ secrets.API_TOKEN }}"}}
          b: {skill: sign, with: {text: "fail ${{ secrets.API_TOKEN }}"}, fallback: [{value: "${{ error.message }}"}]}
          c: {skill: sign, with: {text: "${{ inputs.url }}"}}
        outputs: ["${{ steps.a }}", "${{ steps.c }}", "${{ inputs.url }}"]
        """,
    )
    worker = fleet.start_worker(API_TOKEN="t0k3n-Value-XYZ")
    url = "db://me:Pa55-word-XYZ@host"
    result = fleet.caller.run("w", {"url": url}, accept="low")
    assert result.outputs == [
        ["Bearer ***", 22],
        ["db://me:***@host", len(url)],
        "db://me:***@host",
    ]
    histories = wait_until(fleet.caller.fetch_histories)
    history_bytes = b"".join(
        event.SerializeToString() for history in histories for event in history.events
    )
    store_bytes = b"".join(
        path.read_bytes()
        for path in (worker.directory.parent / "store").rglob("*")
        if path.is_file()
    )
    assert b"Bearer" in history_bytes
    assert b"XYZ" not in history_bytes + store_bytes
    missing_secret_result = fleet.caller.run(
        "steps: {a: {skill: log_name, with: {name: a}}, b: {needs: [a], skill: echo_value, with: {value: '${{ secrets.OTHER }}'}}}"
    )
    assert (
        missing_secret_result.error.code,
        missing_secret_result.error.step,
        fleet.caller.read_calls(),
    ) == (
        "NOT_CONFIGURED",
        "b",
        [],
    )


def test_project_files_are_transferred_and_stay_confined(fleet):
    fleet.write(
        "workflows/w.yaml",
        """
        inputs: {path: string}
        steps:
          read: {skill: table_read, with: {path: "${{ inputs.path }}"}}
          write: {skill: table_write, with: {table: "${{ steps.read.table }}", path: output/copy.csv}}
          again: {needs: [write], skill: file_read, with: {path: output/copy.csv}}
        outputs: {path: "${{ steps.write.path }}", text: "${{ steps.again.text }}", table: "${{ steps.read.table.path }}"}
        """,
    )
    caller = fleet.caller
    caller.write("in.csv", "n\n007\n")
    caller.write(".private.csv", "n\n1\n")
    fleet.start_worker("--domain", "tables"), fleet.start_worker("--without-domain", "tables")
    result = caller.run("w", {"path": "in.csv"})
    copy_path = caller.directory / "output/copy.csv"
    assert (
        result.outputs["path"],
        result.outputs["text"].split(),
        copy_path.read_text("utf-8-sig").split(),
    ) == (str(copy_path), ["n", "007"], ["n", "007"])
    assert caller.engine.fetch_file(result.run_id, "output/copy.csv") == copy_path
    for path in (".private.csv", result.outputs["table"]):
        assert (
            caller.run("read_file", {"path": path}, caller=Caller("bo")).error.code
            == "PERMISSION_DENIED"
        )
    artifact_path = caller.run("make_file", {"text": "a"}, caller=Caller("bo")).outputs["text"]
    assert caller.run("read_file", {"path": artifact_path}, caller=Caller("bo")).outputs == {
        "text": "a"
    }
    assert len(caller.engine.prune(0)) == 5
    assert list((caller.directory.parent / "store").glob("*/2*")) == []


def test_store_mismatch_between_worker_and_caller_is_reported(fleet):
    fleet.start_worker(SKILLWAY_STORE="")
    assert fleet.caller.run("echo_value", {"value": 1}).outputs == {"value": 1}
    assert "set SKILLWAY_STORE" in fleet.caller.run("make_file", {"text": "a"}).error.message


def test_s3_store_transfers_files_large_payloads_and_last_good_values(fleet, tmp_path, monkeypatch):
    pytest.importorskip("s3fs")
    if not shutil.which("rclone"):
        pytest.skip("rclone, which serves S3 here, is not on PATH")
    port = find_free_port()
    (tmp_path / "s3/bucket").mkdir(parents=True)
    command = [
        "rclone",
        "serve",
        "s3",
        "--addr",
        f"127.0.0.1:{port}",
        "--auth-key",
        "the-id,the-long-secret",
        tmp_path / "s3",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: is_port_open(port))
            monkeypatch.setenv("SKILLWAY_STORE", "s3://bucket/skillway")
            fleet.write(
                ".env",
                f"AWS_ACCESS_KEY_ID=the-id\nAWS_SECRET_ACCESS_KEY=the-long-secret\nAWS_ENDPOINT_URL=http://127.0.0.1:{port}",
            )
            fleet.write(
                "workflows/w.yaml",
                """
                inputs: {text: string}
                steps:
                  file: {skill: make_file, with: {text: "${{ inputs.text }}"}, fallback: [{last_good: 1h}]}
                  read: {skill: file_read, with: {path: "${{ steps.file.text }}"}}
                outputs: ["${{ steps.file.text }}", "${{ steps.read.text }}"]
                """,
            )
            fleet.start_worker("--domain", "files"), fleet.start_worker("--without-domain", "files")
            text = "0123456789" * 300_000
            for injected_failures in ({}, {"file": "TIMEOUT"}):
                path, read_text = fleet.caller.run(
                    "w", {"text": text}, fail=injected_failures, accept="low"
                ).outputs
                assert (Path(path).read_text() == text, read_text == text) == (True, True)
        finally:
            server.kill()
