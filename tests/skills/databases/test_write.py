import asyncio
from decimal import Decimal

import pandas as pd
import pytest

from skillway import SkillError
from skillway_skills.databases.write import sql_write

COUNT_SQL = "SELECT count(*) FROM orders"
INSERT_SQL = "INSERT INTO orders VALUES (:id, :region, :amount)"


def test_statements_commit_and_count_changed_rows(database):
    changed_rows = database.execute_sql(
        """CREATE TABLE log (note TEXT); INSERT INTO log VALUES (:note);
        WITH old AS (SELECT 1 AS id) DELETE FROM orders WHERE id IN (SELECT id FROM old);
        UPDATE orders SET amount = 0 WHERE id IN :ids RETURNING id; SELECT * FROM orders""",
        params={"note": "'); DROP TABLE orders; --", "ids": [2, 3]},
    )
    assert changed_rows == 4
    assert database.fetch_rows("SELECT * FROM log") == [["'); DROP TABLE orders; --"]]
    assert database.fetch_rows("SELECT amount FROM orders") == [[0], [0]]


def test_failure_rolls_back_all_statements(database):
    with pytest.raises(SkillError, match="CONSTRAINT_FAILED"):
        database.execute_sql(
            "CREATE TABLE log (note TEXT); DELETE FROM orders WHERE id = 2;"
            "INSERT INTO orders (id) VALUES (1)"
        )
    assert database.fetch_rows(COUNT_SQL) == [[3]]
    with pytest.raises(SkillError, match="log"):
        database.fetch_table("SELECT * FROM log")


def test_deferred_constraint_violation_rolls_back(database):
    database.execute_sql(
        "CREATE TABLE lines (id INT REFERENCES orders DEFERRABLE INITIALLY DEFERRED)"
    )
    with pytest.raises(SkillError, match="CONSTRAINT_FAILED"):
        database.execute_sql("INSERT INTO lines VALUES (99)")
    assert database.fetch_rows("SELECT * FROM lines") == []


def test_statement_with_column_parameter_runs_per_row(database):
    rows = pd.DataFrame({"id": [7, 8], "amount": [Decimal("1.25"), None]})
    changed_rows = database.execute_sql(
        f"DELETE FROM orders; {INSERT_SQL}", rows=rows, params={"region": "West"}
    )
    assert changed_rows == 5
    assert database.fetch_rows("SELECT * FROM orders") == [[7, "West", 1.25], [8, "West", None]]


def test_timestamps_booleans_and_nested_values_are_stored(database):
    rows = pd.DataFrame(
        {"day": pd.to_datetime(["2026-01-02 03:04:05"]), "ok": [True], "extra": [{"a": [1]}]}
    )
    database.execute_sql(
        "CREATE TABLE t (day TIMESTAMP, ok BOOLEAN, extra TEXT);"
        "INSERT INTO t VALUES (:day, :ok, :extra)",
        rows=rows,
    )
    rows = database.fetch_rows("SELECT CAST(day AS TEXT), ok, extra FROM t")
    assert rows == [["2026-01-02 03:04:05", True, '{"a": [1]}']]


def test_invalid_last_row_rolls_back_all_batches(database):
    rows = pd.DataFrame({"id": [*range(10, 10_020), 1], "region": "x", "amount": 1})
    with pytest.raises(SkillError, match="CONSTRAINT_FAILED"):
        database.execute_sql(INSERT_SQL, rows=rows)
    assert database.fetch_rows(COUNT_SQL) == [[3]]


def test_empty_table_inserts_nothing(database):
    assert database.execute_sql(INSERT_SQL, rows=pd.DataFrame()) == 0


@pytest.mark.parametrize(
    ("sql", "options", "message"),
    [
        ("DELETE FROM orders; commit; SELECT nope", {}, "remove COMMIT"),
        ("DELETE FROM orders; SELEC", {}, "SELEC"),
        (f"DELETE FROM orders; {INSERT_SQL}", {"params": {"id": 1}}, ":region, :amount"),
        ("DELETE FROM orders", {"rows": pd.DataFrame({"id": [1]})}, 'no statement uses "rows"'),
        (
            "DELETE FROM orders WHERE id = :id",
            {"rows": pd.DataFrame({"id": [1]}), "params": {"id": 2}},
            "both",
        ),
    ],
)
def test_invalid_arguments_change_nothing(database, sql, options, message):
    with pytest.raises(SkillError, match=f"INVALID_PARAMS.*{message}"):
        database.execute_sql(sql, **options)
    assert database.fetch_rows(COUNT_SQL) == [[3]]


def test_cancelled_call_rolls_back(database):
    sql = """DELETE FROM orders;
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"""
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(sql_write(database.url, sql, database.ctx), 0.2))
    assert database.fetch_rows(COUNT_SQL) == [[3]]


def test_sqlite_file_is_not_created_by_default(connect, tmp_path):
    with pytest.raises(SkillError, match="FILE_NOT_FOUND"):
        connect(f"sqlite:///{tmp_path}/new.db").execute_sql("CREATE TABLE t (a)")
    assert not list(tmp_path.iterdir())


def test_sqlite_trigger_parses_as_one_statement(sqlite):
    sqlite.execute_sql(
        """CREATE TABLE log (id); CREATE TRIGGER keep AFTER DELETE ON orders BEGIN
            INSERT INTO log VALUES (old.id); INSERT INTO log VALUES (-old.id);
        END; DELETE FROM orders WHERE id = 2"""
    )
    assert sqlite.fetch_rows("SELECT id FROM log") == [[2], [-2]]


def test_postgres_session_state_is_reset_between_calls(postgres):
    postgres.execute_sql("SET search_path = pg_catalog")
    assert postgres.fetch_rows(COUNT_SQL) == [[3]]


def test_disconnect_during_commit_raises_connection_error(postgres):
    postgres.execute_sql(
        """CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS $body$ BEGIN
            PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(1); RETURN NULL;
        END $body$;
        CREATE CONSTRAINT TRIGGER late AFTER DELETE ON orders INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION hang_up()"""
    )
    with pytest.raises(ConnectionError):
        postgres.execute_sql("DELETE FROM orders")
