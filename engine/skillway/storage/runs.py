"""The repository of runs, with their plans, outputs and waits."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from skillway.common.errors import UsageError
from skillway.common.status import ENDED, RunStatus, Usage
from skillway.common.values import JsonObject, encode_json
from skillway.storage.database import DAMAGED, Database, Repository, create_store_error
from skillway.storage.records import PendingDecision, RunRecord, RunRequest, RunSummary, WaitRecord

_COLUMNS = "id, name, started, plan, request, family, status, owner, unattended, number, summary"
_PAGE_SIZE = 100


@dataclass
class RunFilter:
    """A field that is None matches every run."""

    run_id: str | None = None
    name: str | None = None
    status: RunStatus | None = None
    caller: str | None = None
    #: Matches the run with this id, and its reruns.
    family: str | None = None
    is_unattended: bool | None = None
    started_since: float | None = None
    #: Matches runs that can have events since this time. It may be raised during iteration.
    active_since: float | None = None
    #: The id of a run; matches older ones.
    before: str | None = None


class RunRepository(Repository):
    def __init__(self, database: Database, order: Literal["number", "started"]) -> None:
        """`order` is the column that determines which run is newer."""
        super().__init__(database)
        self._order = order

    def add_run(self, run: RunRecord, plan: str) -> bool:
        """Set `run.number`, or return False if the id is taken. Call it in a transaction."""
        execute, request = self._database.execute, encode_json(run.request.to_dict())
        row = (run.id, run.name, run.start_time, run.plan_digest, request, run.family)
        cursor = execute(
            f"INSERT OR IGNORE INTO runs ({_COLUMNS}, caller) "
            "VALUES (?, ?, ?, ?, ?, ?, 'running', ?, ?, NULL, NULL, ?)",
            (*row, run.owner, run.is_unattended, run.caller.id),
        )
        if cursor.rowcount:
            run.number = cursor.lastrowid or 0
            execute("INSERT OR IGNORE INTO plans VALUES (?, ?)", (run.plan_digest, plan))
        return bool(cursor.rowcount)

    def find_run(self, run_id: str) -> RunRecord | None:
        return next(self.list_runs(RunFilter(run_id=run_id)), None)

    def get_run(self, run_id: str) -> RunRecord:
        if not isinstance(run_id, str):
            raise UsageError("name a run by its id, which is a result's run_id")
        if (run := self.find_run(run_id)) is None:
            raise UsageError(f'there is no run "{run_id}"; "skillway runs" lists them', "NOT_FOUND")
        return run

    def list_runs(self, run_filter: RunFilter) -> Iterator[RunRecord]:
        """Newest first, read one page at a time."""
        last = None if run_filter.before is None else self.get_run(run_filter.before)
        while self._database.exists:
            values = {
                "id = ?": run_filter.run_id,
                "name = ?": run_filter.name,
                "status = ?": run_filter.status,
                "caller = ?": run_filter.caller,
                "unattended = ?": run_filter.is_unattended,
                "started >= ?": run_filter.started_since,
                "(status = 'running' OR updated >= ?)": run_filter.active_since,
            }
            conditions = {sql: [value] for sql, value in values.items() if value is not None}
            if run_filter.family:
                conditions["(family = ? OR id = ?)"] = [run_filter.family] * 2
            if last and self._order == "started":
                conditions["(started, number) < (?, ?)"] = [last.start_time, last.number]
            elif last:
                conditions["number < ?"] = [last.number]
            rows = self._database.query(
                f"SELECT {_COLUMNS}, usage FROM runs WHERE {' AND '.join(conditions) or 1} "
                f"ORDER BY {self._order} DESC, number DESC LIMIT {_PAGE_SIZE}",
                [value for parameters in conditions.values() for value in parameters],
            )
            for row in rows:
                yield (last := self._decode_run(row))
            if len(rows) < _PAGE_SIZE:
                return

    def _decode_run(self, row: Sequence[Any]) -> RunRecord:
        decode, (*columns, summary, usage) = self._database.decode_json, row
        run = RunRecord(*columns)
        try:
            run.request, run.status = RunRequest.from_dict(decode(row[4])), RunStatus(run.status)
            if summary:
                run.summary = RunSummary.from_dict(decode(summary))
                run.summary.usage = usage and Usage(**decode(usage))
        except (LookupError, TypeError, ValueError):
            raise create_store_error(self._database.path, DAMAGED) from None
        if run.summary and run.status not in ENDED:
            query = "SELECT body, key, deadline FROM waits WHERE run = ? ORDER BY number"
            run.summary.waits = [
                WaitRecord(PendingDecision(**decode(body)), key, deadline)
                for body, key, deadline in self._database.query(query, [run.number])
            ]
        return run

    def get_plan(self, run: RunRecord) -> JsonObject:
        rows = self._database.query("SELECT body FROM plans WHERE digest = ?", [run.plan_digest])
        return dict(self._database.decode_json(rows[0][0] if rows else ""))

    def get_outputs(self, run_id: str) -> Any:
        query = "SELECT body FROM runs LEFT JOIN outputs ON run = number WHERE id = ?"
        if not (rows := self._database.query(query, [run_id])):
            raise UsageError(f"run {run_id} was pruned before its outputs were read", "NOT_FOUND")
        return self._database.decode_json(rows[0][0] or "null")

    def set_owner(self, run: RunRecord) -> None:
        statement = "UPDATE runs SET owner = ?, unattended = ? WHERE number = ?"
        self._database.execute(statement, (run.owner, run.is_unattended, run.number))

    def save_summary(self, run: RunRecord, summary: RunSummary | None, outputs: Any) -> None:
        """Call it in a transaction. A run that is no longer running loses its owner."""
        execute, status = self._database.execute, summary.status if summary else RunStatus.RUNNING
        usage = encode_json(summary.usage.to_dict()) if summary and summary.usage else None
        owner = run.owner if status is RunStatus.RUNNING else None
        body = summary and encode_json(summary.to_dict())
        execute(
            "UPDATE runs SET (status, owner, updated, usage, summary) = (?, ?, ?, ?, ?) "
            "WHERE number = ?",
            (status, owner, time.time(), usage, body, run.number),
        )
        if outputs is not None:
            execute("INSERT INTO outputs VALUES (?, ?)", (run.number, encode_json(outputs)))
        execute("DELETE FROM waits WHERE run = ?", [run.number])
        for wait in summary.waits if summary else ():
            body, reason = encode_json(wait.decision.to_dict()), wait.decision.reason
            statement = "INSERT INTO waits VALUES (NULL, ?, ?, ?, ?, NULL, ?)"
            execute(statement, (run.number, wait.key, reason, wait.deadline, body))

    def list_due_run_ids(self, now: float) -> list[str]:
        """The suspended runs that have a wait whose deadline has passed."""
        query = (
            "SELECT DISTINCT id FROM waits CROSS JOIN runs ON runs.number = run "
            "WHERE deadline <= ? AND status = 'waiting'"
        )
        return self._query_run_ids(query, now)

    def list_expired_run_ids(self, started_before: float, keep_count: int) -> list[str]:
        """The ended runs whose whole family is older than the limit and the newest `keep_count`."""
        query = f"""
            WITH retained AS (
                SELECT coalesce(family, id) FROM runs
                WHERE status IN ('running', 'waiting') OR started > ?
                    OR number IN (SELECT number FROM runs ORDER BY {self._order} DESC LIMIT ?)
            ) SELECT id FROM runs WHERE coalesce(family, id) NOT IN retained ORDER BY number"""
        return self._query_run_ids(query, started_before, keep_count)

    def _query_run_ids(self, query: str, *parameters: float) -> list[str]:
        rows = self._database.query(query, parameters) if self._database.exists else []
        return [run_id for (run_id,) in rows]

    def delete_run(self, run: RunRecord) -> None:
        self._database.execute("DELETE FROM runs WHERE number = ?", [run.number])
        for table in ("outputs", "waits", "artifacts", "permits"):
            self._database.execute(f"DELETE FROM {table} WHERE run = ?", [run.number])

    def delete_unused_plans(self) -> None:
        self._database.execute("DELETE FROM plans WHERE digest NOT IN (SELECT plan FROM runs)")
