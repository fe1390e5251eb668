"""After any crash, a resumed run has the same result and makes the same `once` calls.

CRASH_SEEDS=N tries more workflows; `pytest -s` prints the counts.
"""

import os
import random
import time
from contextlib import suppress
from itertools import count

import pytest

from random_workflows import RANDOM_SKILLS, resolve_waits, summarize_run, write_workflows
from skillway import StoreError
from skillway.backends.local.journal import SqliteJournal
from support import wait_until

SEED_COUNT = int(os.environ.get("CRASH_SEEDS", 12))


class WriteFaultInjector:
    """Fails every journal write after the first `max_writes`, which simulates a crash."""

    def __init__(self, monkeypatch):
        self.write_count, self.max_writes = 0, None
        original_append = SqliteJournal.write_batch

        def append_or_fail(*arguments, **options):
            if self.max_writes is not None and self.write_count >= self.max_writes:
                raise StoreError("injected write failure")
            original_append(*arguments, **options)
            self.write_count += 1

        monkeypatch.setattr(SqliteJournal, "write_batch", append_or_fail)


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_crash_at_each_journal_write_does_not_change_the_result(project, monkeypatch, seed):
    project.write("skills/random.py", RANDOM_SKILLS)
    # The same calls fail in every run, which would open their circuit breakers.
    project.write("skillway.yaml", "health: {failures: 0}")
    name, injector = write_workflows(project, seed), WriteFaultInjector(monkeypatch)
    expected = summarize_run(project, resolve_waits(project, project.run(name)))
    for max_writes in count():
        injector.write_count, injector.max_writes = 0, max_writes
        with suppress(StoreError):
            resolve_waits(project, project.run(name, run_id=f"crash{max_writes}"))
            break
        injector.max_writes = None
        assert (
            summarize_run(
                project, resolve_waits(project, project.engine.resume(f"crash{max_writes}"))
            )
            == expected
        )
    assert max_writes > 0
    print(f"\ninterruptions: {max_writes}")


@pytest.mark.parametrize("seed", range(100, 100 + SEED_COUNT // 3))
def test_repeated_sigkill_does_not_change_the_result(project, seed):
    project.write("skills/random.py", RANDOM_SKILLS)
    name, rng, kill_count = write_workflows(project, seed), random.Random(seed), 0
    expected = summarize_run(project, resolve_waits(project, project.run(name)))

    def count_events():
        return (
            len(list(project.engine.timeline("r")))
            if project.engine.runs(limit=1)[0].run_id == "r"
            else -1
        )

    arguments = ["run", name, "--run-id", "r"]
    for _ in range(4):
        event_count, process = (
            count_events(),
            project.start(*arguments, env={"LATENCY_SECONDS": "0.02"}),
        )
        wait_until(lambda: count_events() > event_count or process.poll() is not None)  # noqa: B023
        time.sleep(rng.random() * 0.15)
        process.kill()
        kill_count += process.wait() == -9
        arguments = ["resume", "r"]
    assert summarize_run(project, resolve_waits(project, project.engine.resume("r"))) == expected
    print(f"\nkills: {kill_count}")
