"""Write `fixtures/v1` by running commit 697bb6f, the last one with stored format 1.

Run it manually, with the `server` and `temporal` extras installed and `temporal` on PATH:

    git worktree add ../v1 697bb6f
    PYTHONPATH=../v1/engine:../v1/skills .venv/bin/python tests/migration/generate_fixtures.py

Its inputs are `skills.py` and `workflows.yaml` in that directory; it replaces all other files there.
It uses the API of 697bb6f, so later renames must not be applied to it. Regenerate only to add a
scenario, never to make a test pass.
"""

import asyncio
import getpass
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import v1_project
from temporalio.client import Client
from v1_project import API_TOKEN, FIXTURES, PROJECT_PLACEHOLDER, URL_PASSWORD, USER, write_file

import skillway
from skillway import Agent, Caller, Engine, ScriptedModel, UsageError

CHECKOUT = Path(skillway.__file__).resolve().parents[2]
#: Matches anything that would identify the generating machine.
MACHINE_DETAILS = re.compile(
    "|".join(
        rf"(?<!\w){re.escape(str(text))}\b"
        for text in (getpass.getuser(), socket.gethostname(), CHECKOUT, sys.prefix, "/tmp")
    )
)
ENDED_STATUSES = ("ok", "degraded", "failed", "cancelled")
CREDENTIALS = {"url": f"https://ann:{URL_PASSWORD}@db.example/shop", "token": API_TOKEN}
START_UNATTENDED = """
import asyncio, time, skillway
asyncio.run(skillway.Engine().astart("block_in_loop", run_id="interrupted-unattended"))
time.sleep(60)
"""


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)


@contextmanager
def run_process(*command):
    """Yield a process, and send it SIGKILL on exit."""
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run_cli(*arguments):
    return run_process(sys.executable, "-m", "skillway", *arguments)


def clear_calls():
    Path("calls.log").write_text("")


def wait_for_call(name):
    wait_until(lambda: name in Path("calls.log").read_text().splitlines())


def wait_for_failed_call(engine, run_id):
    wait_until(lambda: any("error" in event for event in engine.timeline(run_id)))


def save_text(name, text):
    # Tracebacks name files of the checkout.
    text = text.replace(str(Path.cwd()), PROJECT_PLACEHOLDER).replace(str(CHECKOUT), "/CHECKOUT")
    assert not (match := MACHINE_DETAILS.search(text)), (
        f"{name} contains {text[max(0, match.start() - 80) : match.end() + 80]!r}"
    )
    write_file(FIXTURES / name, text + "\n")


def format_json(value, depth):
    """Indent the outer `depth` levels, and write each deeper value on one line."""
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if isinstance(value, list):
        return "[\n" + ",\n".join(format_json(item, depth - 1) for item in value) + "\n]"
    lines = (f"{json.dumps(key)}: {format_json(item, depth - 1)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def save_database(name, path):
    with closing(sqlite3.connect(path)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        assert version == 1, f"{path} has user_version {version}, expected 1"
        if name == "local/store.sql":
            for (entries,) in connection.execute("SELECT entries FROM journal"):
                for *_, details in json.loads(entries):
                    # Restoring recomputes these digests, so the arguments must be complete.
                    if str(Path.cwd()) in details.get("arguments", ""):
                        assert details["digest"] == v1_project.compute_digest(details["arguments"])
        save_text(name, "\n".join([*connection.iterdump(), f"PRAGMA user_version = {version};"]))


def save_files(name):
    """Save `.skillway/` and `output/`, except databases and the listing cache."""
    files = {
        str(path): v1_project.encode_file(path)
        for path in sorted([*Path(".skillway").rglob("*"), *Path("output").rglob("*")])
        if path.is_file() and ".sqlite" not in path.name and path.parts[1] != "index"
    }
    save_text(name, format_json(files, 1))


def describe_run(engine, run_id):
    result = engine.result(run_id).to_dict()
    fields = ("path", "status", "confidence")
    if result["status"] not in ENDED_STATUSES:
        # Version 1 reports a step in progress as `not_run`, which later versions need not.
        steps = result["steps"].items()
        result["steps"] = {name: step for name, step in steps if step["status"] != "not_run"}
        fields = ("path",)
    nodes = engine.graph(run=run_id).to_dict()["nodes"]
    return {
        "result": result,
        "inputs": engine.inputs_of(run_id),
        "graph": [{field: node[field] for field in fields} for node in nodes],
        "timeline": list(engine.timeline(run_id)),
    }


def describe_store(engine):
    return {
        "runs": {run.run_id: describe_run(engine, run.run_id) for run in engine.runs()},
        "audit": [entry.to_dict() for entry in engine.audit()],
        "stats": [entry.to_dict() for entry in engine.stats()],
    }


def save_expected(name, expected):
    runs = expected.pop("runs")
    sections = [f'"runs": {format_json(runs, 3)}']
    sections += [f'"{key}": {format_json(value, 1)}' for key, value in expected.items()]
    save_text(name, "{\n" + ",\n".join(sections) + "\n}")


def run_workflow(engine, run_id, expected_status, name, inputs=None, **options):
    clear_calls()
    result = engine.run(name, inputs, run_id=run_id, **options)
    assert result.status == expected_status, result.to_dict()


def create_ended_runs(engine):
    run_workflow(engine, "ok", "ok", "succeed", {"customer": "Zoë 李"})
    run_workflow(engine, "fallback", "degraded", "use_fallback")
    Path("source.txt").write_text("downloaded text")
    run_workflow(engine, "last-good-source", "ok", "use_last_good")
    Path("source.txt").unlink()
    run_workflow(engine, "last-good", "degraded", "use_last_good")
    run_workflow(engine, "failed-undone", "failed", "compensate")
    run_workflow(engine, "cancelled", "waiting", "approve_payment")
    assert engine.cancel("cancelled").status == "cancelled"
    run_workflow(engine, "refused", "failed", "require_secret")
    run_workflow(engine, "original", "failed", "pay_and_ship")
    assert engine.rerun("original").status == "failed"
    run_workflow(engine, "files", "waiting", "write_files", {"path": "stock.csv"})
    assert engine.approve("files", "send").status == "ok"


def create_waiting_runs(engine):
    run_workflow(engine, "waiting-approval", "waiting", "approve_payment")
    run_workflow(engine, "waiting-timeout", "waiting", "approve_within_century")
    run_workflow(engine, "waiting-expired", "waiting", "approve_within_second")
    run_workflow(engine, "waiting-unknown", "waiting", "lose_connection")
    run_workflow(engine, "waiting-loop", "waiting", "approve_in_loop")
    engine.approve("waiting-loop", "orders[1]")
    run_workflow(engine, "waiting-child", "waiting", "approve_in_child")
    run_workflow(engine, "waiting-credentials", "waiting", "use_credentials", CREDENTIALS)


def create_error_message_runs(engine):
    run_workflow(engine, "waiting-denial", "waiting", "report_denial")
    assert engine.approve("waiting-denial", "optional", deny=True).status == "waiting"
    run_workflow(engine, "waiting-expression-error", "waiting", "report_expression_error")
    run_workflow(engine, "waiting-invalid-output", "waiting", "report_invalid_output")


def create_interrupted_runs(engine):
    for run_id, name, last_call in (
        ("interrupted-loop", "block_in_loop", "ship b"),
        ("interrupted-retry", "block_in_retry_delay", "ship"),
        ("interrupted-once", "block_in_once_call", "pay"),
        ("interrupted-undo", "block_in_undo", "refund pay"),
    ):
        clear_calls()
        with run_cli("run", name, "--run-id", run_id):
            wait_for_call(last_call)
            if name == "block_in_retry_delay":
                wait_for_failed_call(engine, run_id)
    clear_calls()
    with run_process(sys.executable, "-c", START_UNATTENDED):
        wait_for_call("ship b")

    # The owner process is stopped, so the approval stays in the inbox.
    clear_calls()
    with run_cli("run", "block_until_payment", "--run-id", "interrupted-inbox") as owner:
        wait_for_call("ship")
        owner.send_signal(signal.SIGSTOP)
        with (
            run_cli("approve", "interrupted-inbox", "pay"),
            closing(sqlite3.connect(".skillway/store.sqlite")) as connection,
        ):
            wait_until(lambda: connection.execute("SELECT * FROM inbox").fetchall())
    assert len(engine.runs(status="interrupted")) == 6


def fire_schedules(names, day, *, crash=False):
    """Process the schedules `names` on a `day` of February 2024. With `crash`, no run starts."""
    v1_project.write_schedules(Path.cwd(), names)
    timestamp = datetime(2024, 2, day, 12, tzinfo=UTC).timestamp()
    with Engine() as engine:
        schedules = import_module("skillway.server.schedules").Schedules(
            engine, clock=lambda: timestamp
        )
        with patch.object(Engine, "astart", side_effect=OSError) if crash else nullcontext():
            asyncio.run(schedules.fire_due())
        wait_until(lambda: not engine.runs(status="running"))
        return schedules.upcoming()


def create_conversations(engine):
    script = [
        ScriptedModel.call("echo", name="lookup", value="shipped"),
        "Order 7 has shipped.",
        ScriptedModel.call("charge", name="order 8"),
    ]
    agent = Agent(engine, ScriptedModel(script))
    reply = agent.conversation("answered", caller=Caller("ann")).ask("Echo the status of order 7")
    assert reply.status == "ok", reply
    reply = agent.conversation("waiting", caller=Caller("bo")).ask("Charge order 8")
    assert reply.status == "waiting", reply
    return {
        "conversations": [summary.to_dict() for summary in agent.conversations()],
        "replays": {
            name: [exchange.to_dict() for exchange in agent.replay(name)]
            for name in ("answered", "waiting")
        },
    }


def generate_local_fixtures():
    fire_schedules(["pruned", "fired", "claimed", "overdue"], 28)
    fire_schedules(["pruned"], 29)
    with Engine() as engine:
        run_workflow(engine, "pruned", "failed", "compensate")
        assert len(engine.prune(0)) == 2
    schedules = fire_schedules(["pruned", "fired"], 29)
    assert fire_schedules(["claimed"], 29, crash=True)[0]["last"]["outcome"] == "starting"

    v1_project.write_sources(Path.cwd())
    with Engine() as engine:
        create_ended_runs(engine)
        run_workflow(engine, "incomplete", "degraded", "return_incomplete")
        fed_by = [engine.result("incomplete")]
        run_workflow(engine, "waiting-fed", "waiting", "approve_payment", fed_by=fed_by)
        run_workflow(engine, "credentials", "waiting", "use_credentials", CREDENTIALS)
        assert engine.approve("credentials", "after").status == "ok"
        run_workflow(engine, "waiting-files", "waiting", "write_files", {"path": "stock.csv"})
        create_waiting_runs(engine)
        create_error_message_runs(engine)
        conversations = create_conversations(engine)
        create_interrupted_runs(engine)
        with suppress(UsageError):
            engine.approve("waiting-approval", "pay", by=Caller("clerk"))
        engine.disable("calculator")
        engine.reload()
        expected = describe_store(engine) | conversations | {"schedules": schedules}
    save_expected("local/expected.json", expected)
    save_files("local/files.json")
    for name in ("store", "conversations", "schedules"):
        save_database(f"local/{name}.sql", f".skillway/{name}.sqlite")


def anonymize_history(value):
    """Remove process identities and stack traces, which name the host and its paths."""
    if isinstance(value, list):
        return [anonymize_history(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "TASK_QUEUE_KIND_STICKY":
        return value | {"name": "sticky"}
    excluded = ("identity", "stackTrace", "taskId", "workerVersion", "binaryChecksum")
    return {key: anonymize_history(item) for key, item in value.items() if key not in excluded}


async def save_histories(address):
    client = await Client.connect(address)
    # Visibility is eventually consistent.
    await asyncio.sleep(3)
    async for history in client.list_workflows().map_histories():
        events = v1_project.decode_payloads(anonymize_history(history.to_json_dict()["events"]))
        name = re.sub(r"[^\w+~-]", "_", history.workflow_id)
        document = {"workflow_id": history.workflow_id, "events": events}
        save_text(f"histories/{name}.json", format_json(document, 2))


def start_blocked_run(engine, run_id, name, last_call):
    clear_calls()
    asyncio.run(engine.astart(name, run_id=run_id))
    wait_for_call(last_call)


def generate_temporal_fixtures():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"127.0.0.1:{port}"
    os.environ.update(SKILLWAY_TEMPORAL=address, SKILLWAY_STORE=str(Path("store").resolve()))
    server = f"temporal server start-dev --headless --ip 127.0.0.1 --port {port}".split()
    server += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with run_process(*server):
        wait_until(is_listening)
        time.sleep(3)
        with run_cli("worker"):
            with Engine() as engine:
                create_ended_runs(engine)
                save_expected("mirror/expected.json", describe_store(engine))
                save_database(
                    "mirror/mirror.sql", next(Path(".skillway").glob("temporal-*.sqlite"))
                )
                save_files("mirror/files.json")
                create_waiting_runs(engine)
                run_workflow(engine, "timed-out", "degraded", "exceed_timeout")
                run_workflow(engine, "superseded", "waiting", "lose_connection")
                engine.resume(engine.rerun("superseded").run_id, done={"pay": "receipt"})
                start_blocked_run(engine, "cancelled-call", "block_until_payment", "ship")
                engine.cancel("cancelled-call")
            write_file(Path("skillway.yaml"), "temporal: {events_per_part: 12}")
            with Engine() as engine:
                run_workflow(engine, "parts-failed", "failed", "compensate")
                run_workflow(engine, "parts-waiting", "waiting", "approve_in_child")
                create_error_message_runs(engine)
                start_blocked_run(engine, "parts-in-call", "block_in_loop", "ship b")
            write_file(Path("skillway.yaml"), "")
            with Engine() as engine:
                start_blocked_run(engine, "in-once-call", "block_in_once_call", "pay")
                start_blocked_run(engine, "in-undo", "block_in_undo", "refund pay")
                start_blocked_run(engine, "in-retry-delay", "block_in_retry_delay", "ship")
                wait_for_failed_call(engine, "in-retry-delay")
        asyncio.run(save_histories(address))


def main():
    git = ["git", "-C", CHECKOUT, "rev-parse", "HEAD"]
    if not subprocess.check_output(git, text=True).startswith("697bb6f"):
        sys.exit(f"skillway was imported from {CHECKOUT}; set PYTHONPATH to a checkout of 697bb6f")
    for name in [name for name in os.environ if name.startswith(("SKILLWAY_", "OPENAI_", "OTEL_"))]:
        del os.environ[name]
    os.environ.update(LOGNAME=USER, TZ="UTC", SKILLWAY_EMBEDDINGS="none")
    os.environ["PYTHONPATH"] = f"{CHECKOUT / 'engine'}{os.pathsep}{CHECKOUT / 'skills'}"
    time.tzset()
    for name in ("local", "mirror", "histories"):
        shutil.rmtree(FIXTURES / name, ignore_errors=True)
    for generate in (generate_local_fixtures, generate_temporal_fixtures):
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            v1_project.write_sources(Path.cwd())
            generate()


if __name__ == "__main__":
    main()
