"""Tests of the scheduler, with a fake clock."""

import asyncio
import json
import sys
from datetime import datetime

import pytest

from skillway import Caller, Engine, UsageError
from skillway.triggers import Scheduler
from support import wait_until

pytest.importorskip("cronsim")


class FakeClock:
    def __init__(self, text):
        self.set_time(text)

    def set_time(self, text):
        self.now = datetime.fromisoformat(text if "+" in text else f"{text}+00:00").timestamp()

    def __call__(self):
        return self.now


def write_schedule(sample_project, **config):
    config = {"workflow": "log_name", "inputs": {"name": "fired"}, "cron": "0 * * * *"} | config
    sample_project.write("skillway.yaml", json.dumps({"schedules": {"job": config}}))
    sample_project.reopen()


def start_scheduler(sample_project, start, engine=None):
    """Return a function that sets the clock to each of `times` and fires the due schedules."""
    clock = FakeClock(start)
    scheduler = Scheduler(engine or sample_project.engine, clock=clock)

    def advance_to(*times, wait=True):
        for time in times:
            clock.set_time(time)
            asyncio.run(scheduler.fire_due())
            wait_until(lambda: not wait or not sample_project.engine.runs(status="running"))
        return scheduler.list_schedules()[0]

    advance_to(start, wait=False)
    return advance_to


def list_firings(sample_project):
    return [run.run_id.removeprefix("job@") for run in sample_project.engine.runs()][::-1]


def run_between(sample_project, start, end):
    clock = FakeClock(start)

    async def sleep(seconds):
        wait_until(lambda: not sample_project.engine.runs(status="running"))
        clock.now += 300
        if clock.now > FakeClock(end).now:
            raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(Scheduler(sample_project.engine, clock=clock, sleep=sleep).run_forever())
    return list_firings(sample_project)


def test_schedule_fires_when_due_but_not_before_its_creation(sample_project):
    write_schedule(sample_project, cron="30 7 * * MON-FRI", timezone="Asia/Tokyo")
    advance_to = start_scheduler(sample_project, "2026-03-06T07:31+09:00")
    assert advance_to("2026-03-09T07:29:59+09:00")["last"] is None
    assert advance_to("2026-03-09T07:30+09:00", "2026-03-09T07:30:01+09:00") == {
        "name": "job",
        "workflow": "log_name",
        "cron": "30 7 * * MON-FRI",
        "timezone": "Asia/Tokyo",
        "enabled": True,
        "next": "2026-03-10T07:30:00+09:00",
        "last": {
            "due": "2026-03-09T07:30:00+09:00",
            "outcome": "started",
            "note": None,
            "run_id": "job@20260308T223000Z",
            "status": "ok",
        },
    }
    assert sample_project.read_calls() == ["fired"]


def test_system_clock_fires_once_skill_without_approval(sample_project):
    write_schedule(sample_project, workflow="charge", cron="* * * * * *")

    async def wait_for_firing():
        task = asyncio.create_task(Scheduler(sample_project.engine).run_forever())
        await asyncio.to_thread(wait_until, lambda: sample_project.engine.runs(status="ok"))
        task.cancel()

    asyncio.run(wait_for_firing())
    assert sample_project.engine.runs(caller="schedule:job", status="ok")[0].outputs == {
        "text": "fired"
    }


@pytest.mark.parametrize(
    ("cron", "day", "times"),
    [
        ("30 2 * * *", "2026-03-29", ["010000"]),
        ("30 2 * * *", "2026-10-25", ["003000"]),
        ("10 30 2 * * *", "2026-10-25", ["003010"]),
        ("30 * * * *", "2026-10-25", ["003000", "013000", "023000"]),
        ("@hourly", "2026-03-29", ["010000", "020000"]),
    ],
)
def test_dst_neither_skips_nor_duplicates_firings(sample_project, cron, day, times):
    write_schedule(sample_project, cron=cron, timezone="Europe/Berlin")
    expected = [f"{day.replace('-', '')}T{time}Z" for time in times]
    assert run_between(sample_project, f"{day}T00:05", f"{day}T02:55") == expected


def test_restart_after_prune_does_not_refire(sample_project):
    write_schedule(sample_project)
    start_scheduler(sample_project, "2026-01-01T09:59")("2026-01-01T10:00")
    assert sample_project.engine.prune(0) == ["job@20260101T100000Z"]
    sample_project.reopen()
    assert (
        start_scheduler(sample_project, "2026-01-01T10:00:05")("2026-01-01T10:30")["last"]["status"]
        is None
    )
    assert sample_project.read_calls() == ["fired"]


def test_concurrent_schedulers_fire_once(sample_project):
    write_schedule(sample_project, overlap=True)
    clock = FakeClock("2026-01-01T09:59")

    async def fire_concurrently(other):
        schedulers = [Scheduler(engine, clock=clock) for engine in (sample_project.engine, other)]
        for _ in range(6):
            await asyncio.gather(*(scheduler.fire_due() for scheduler in schedulers))
            clock.now += 3600

    with Engine(sample_project.directory) as other:
        asyncio.run(fire_concurrently(other))
        wait_until(lambda: len(sample_project.engine.runs(status="ok")) == 5)
    assert (len(list_firings(sample_project)), sample_project.read_calls()) == (5, ["fired"] * 5)


def test_unconfirmed_claim_is_completed_after_restart(sample_project):
    write_schedule(sample_project)
    clock = FakeClock("2026-01-01T09:59")
    scheduler = Scheduler(sample_project.engine, clock=clock)
    asyncio.run(scheduler.fire_due())
    sample_project.engine.close()
    clock.set_time("2026-01-01T10:00")
    asyncio.run(scheduler.fire_due())
    sample_project.reopen()
    assert list_firings(sample_project) == []
    start_scheduler(sample_project, "2026-01-01T10:01")("2026-01-01T10:02")
    assert list_firings(sample_project) == ["20260101T100000Z"]


def test_only_latest_missed_firing_runs_within_catch_up(sample_project, caplog):
    write_schedule(sample_project, catch_up="20m")
    start_scheduler(sample_project, "2026-01-01T09:59")
    last = start_scheduler(sample_project, "2026-06-01T14:15")("2026-06-01T14:16")["last"]
    assert last["note"] == "the times from 2026-01-01T10:00:00+00:00 until this one were missed"
    last = start_scheduler(sample_project, "2026-06-01T15:25")("2026-06-01T15:26")["last"]
    assert (last["outcome"], last["run_id"], list_firings(sample_project)) == (
        "missed",
        None,
        ["20260601T140000Z"],
    )
    assert "missed; it was 25 minutes late" in caplog.text


def test_clock_rollback_does_not_refire(sample_project):
    write_schedule(sample_project)
    advance_to = start_scheduler(sample_project, "2026-01-01T09:59")
    advance_to("2026-01-01T10:00")
    sample_project.engine.prune(0)
    assert advance_to("2026-01-01T08:59", "2026-01-01T09:00")["next"] == "2026-01-01T11:00:00+00:00"
    advance_to("2026-01-01T10:00", "2026-01-01T11:00")
    assert list_firings(sample_project) == ["20260101T110000Z"]


def test_schedule_recovers_from_large_clock_correction(sample_project):
    write_schedule(sample_project)
    start_scheduler(sample_project, "2026-01-01T09:10")(
        "2036-01-01T00:00", "2026-01-01T09:20", "2026-01-01T10:00"
    )
    assert list_firings(sample_project) == ["20360101T000000Z", "20260101T100000Z"]


@pytest.mark.parametrize(("overlap", "hours"), [(False, ["10", "12"]), (True, ["10", "11", "12"])])
def test_firing_is_skipped_while_previous_run_is_active(sample_project, overlap, hours):
    write_schedule(
        sample_project,
        workflow="block_until_logged",
        inputs={"name": "held", "until": "go"},
        overlap=overlap,
    )
    advance_to = start_scheduler(sample_project, "2026-01-01T09:59")
    last = advance_to("2026-01-01T10:00", "2026-01-01T11:00", wait=False)["last"]
    assert last["note"] == (None if overlap else "run job@20260101T100000Z is still running")
    sample_project.run("log_name", {"name": "go"})
    advance_to("2026-01-01T11:30", "2026-01-01T12:00")
    assert [
        firing[9:11] for firing in list_firings(sample_project) if firing.endswith("Z")
    ] == hours


def test_changed_or_disabled_schedule_does_not_catch_up(sample_project):
    write_schedule(sample_project, cron="0 12 * * *")
    start_scheduler(sample_project, "2026-01-01T09:00")
    write_schedule(sample_project)
    start_scheduler(sample_project, "2026-01-01T10:10")
    write_schedule(sample_project, enabled=False, workflow="gone")
    assert start_scheduler(sample_project, "2026-01-01T10:20")("2026-01-01T11:00")["next"] is None
    write_schedule(sample_project)
    start_scheduler(sample_project, "2026-01-01T11:10")("2026-01-01T12:00")
    assert list_firings(sample_project) == ["20260101T120000Z"]


def test_invalid_workflow_fails_only_one_firing(sample_project):
    sample_project.write("workflows/w.yaml", "steps: {a: {value: 1}}")
    write_schedule(sample_project, workflow="w", inputs={})
    advance_to = start_scheduler(sample_project, "2026-01-01T09:59")
    sample_project.write("workflows/w.yaml", "steps: {a: {skill: nowhere}}")
    last = advance_to("2026-01-01T10:00")["last"]
    assert last["outcome"] == "failed" and "nowhere" in last["note"]
    sample_project.write("workflows/w.yaml", "steps: {a: {value: 22}}")
    assert advance_to("2026-01-01T11:00")["last"]["status"] == "ok"


def test_run_id_collision_does_not_prevent_firing(sample_project):
    write_schedule(sample_project)
    sample_project.run("echo_value", caller=Caller("schedule:job"), run_id="job@20260101T100000Z")
    last = start_scheduler(sample_project, "2026-01-01T09:59")("2026-01-01T10:00")["last"]
    assert (last["run_id"], sample_project.read_calls()) == ("job@20260101T100000Z.2", ["fired"])


def test_secret_input_is_passed_but_not_stored(sample_project):
    sample_project.write(".env", "WORD=Open-Sesame-42")
    write_schedule(sample_project, inputs={"name": "${{ secrets.WORD }}"})
    start_scheduler(sample_project, "2026-01-01T09:59")("2026-01-01T10:00")
    assert sample_project.read_calls() == ["Open-Sesame-42"]
    stored = b"".join(
        path.read_bytes() for path in sample_project.directory.glob(".skillway/*.sqlite*")
    )
    assert b"Sesame" not in stored


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"cron": "61 * * * *"}, r"skillway.yaml:1:\d+: .*bad minute"),
        ({"cron": "every day"}, "wrong number of fields"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"timezone": "Europe/Berln"}, 'did you mean "Europe/Berlin"'),
        ({"timezone": "../etc"}, "must be a time zone"),
        ({"catch_up": "soon"}, "must be a duration"),
        ({"inputs": {"name": "${{ run.date }}"}}, "compute it in the workflow"),
        ({"inputs": {"name": "${{ secrets.NO_SUCH }}"}}, "NO_SUCH is not set"),
        ({"inputs": {"nmae": "x"}}, 'schedule "job".*did you mean "name"'),
        ({"workflow": "log_nmae"}, 'schedule "job".*did you mean "log_name"'),
    ],
)
def test_invalid_schedule_is_rejected_at_startup(sample_project, config, message):
    with pytest.raises(UsageError, match=message):
        write_schedule(sample_project, **config)
        Scheduler(sample_project.engine)


def test_missing_cronsim_fails_only_the_scheduler(sample_project, monkeypatch):
    monkeypatch.setitem(sys.modules, "cronsim", None)
    write_schedule(sample_project)
    with pytest.raises(UsageError, match=r"skillway\[server\]") as raised:
        Scheduler(sample_project.engine)
    assert raised.value.code == "NOT_CONFIGURED"


def test_secret_too_short_to_mask_is_rejected(sample_project):
    sample_project.write(".env", "PIN=4711")
    write_schedule(sample_project, inputs={"name": "${{ secrets.PIN }}"})
    with pytest.raises(UsageError, match="PIN is too short"):
        Scheduler(sample_project.engine)


def test_interrupted_run_is_resumed_instead_of_blocking_schedule(sample_project):
    write_schedule(
        sample_project, workflow="block_until_logged", inputs={"name": "held", "until": "go"}
    )
    start_scheduler(sample_project, "2026-01-01T09:59")("2026-01-01T10:00", wait=False)
    sample_project.reopen().run("log_name", {"name": "go"})
    assert (
        start_scheduler(sample_project, "2026-01-01T10:30")("2026-01-01T11:00")["last"]["outcome"]
        == "skipped"
    )
    assert sample_project.engine.result("job@20260101T100000Z").status == "ok"
