import asyncio
import datetime as dt
import socket
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from skillway import SkillError
from skillway_skills.databases import _frames
from skillway_skills.databases.query import sql_query

SERIES_CTE = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000) "
INFINITE_CTE = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) "


def test_rows_preserve_nulls(database):
    rows = database.fetch_rows("SELECT * FROM orders ORDER BY id;  -- all of them")
    assert rows == [[1, "华东", 10.5], [2, "North", 20.25], [3, None, None]]


def test_empty_result_preserves_columns(database):
    assert list(database.fetch_table("SELECT id, region FROM orders WHERE id < 0")) == [
        "id",
        "region",
    ]


def test_duplicate_column_names_are_suffixed(database):
    assert list(database.fetch_table("SELECT id, id, 5 AS id_2 FROM orders")) == [
        "id",
        "id_3",
        "id_2",
    ]


@pytest.mark.parametrize(
    ("condition", "value", "ids"),
    [
        ("region = :v", "华东", [1]),
        ("region = :v", "x' OR '1'='1", []),
        ("id = :v OR id = :v + 1", 1, [1, 2]),
        ("id IN :v", [1, 3], [1, 3]),
        ("id in ( :v )", [2], [2]),
        ("id IN (:v)", 2, [2]),
        ("id IN (:v, 3)", 2, [2, 3]),
        ("id IN :v", [], []),
        ("id NOT IN :v", [], [1, 2, 3]),
        ("id NOT IN :v", [1, 2], [3]),
        ("id IN :v", list(range(3, 100_000)), [3]),
        ("region IN :v", ["North", "华东"], [1, 2]),
        ("region LIKE 'N%' AND id > :v", 0, [2]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_named_parameters_are_bound(database, condition, value, ids):
    table = database.fetch_table(f"SELECT id FROM orders WHERE {condition} ORDER BY id", v=value)
    assert list(table["id"]) == ids


def test_colons_and_semicolons_in_quotes_and_comments_are_literal(database):
    query = """/* :a; */ SELECT '{"a":1}; it''s :b' AS "x :c;" -- :d; DROP TABLE orders"""
    assert database.fetch_table(query).to_dict("records") == [{"x :c;": """{"a":1}; it's :b"""}]


def test_nullable_large_integer_stays_exact(database):
    assert database.fetch_rows("SELECT 9007199254740993 UNION ALL SELECT NULL") == [
        [2**53 + 1],
        [None],
    ]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELEC 1", "SELEC"),
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT amout FROM orders", "amout"),
        ("SELECT :year", "no value for :year"),
        ("SELECT 1; SELECT 2", "one statement"),
        (" -- nothing\n;", "empty"),
    ],
)
def test_invalid_query_reports_cause(database, query, message):
    with pytest.raises(SkillError, match=f"INVALID_PARAMS.*{message}"):
        database.fetch_table(query)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "/* look */ drop table orders",
        "INSERT INTO orders (id) VALUES (9) RETURNING id",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "WITH one AS (SELECT 1) DELETE FROM orders RETURNING id",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "SELECT * INTO copied FROM orders",
        "EXPLAIN ANALYZE DELETE FROM orders",
    ],
)
def test_write_statements_are_rejected(database, query):
    with pytest.raises(SkillError, match=r"PERMISSION_DENIED|INVALID_PARAMS"):
        database.fetch_table(query)
    assert database.fetch_rows("SELECT count(*) FROM orders") == [[3]]


def test_row_limit_is_enforced(database, monkeypatch):
    monkeypatch.setattr(_frames, "MAX_ROWS", 10_000)
    with pytest.raises(SkillError, match=r"TOO_LARGE.*10,000 rows"):
        database.fetch_table(INFINITE_CTE + "SELECT i FROM n")


def test_timeout_interrupts_statement(database):
    query = sql_query(database.url, INFINITE_CTE + "SELECT count(*) FROM n", database.ctx)
    # asyncio.run joins the query's thread, so it returns only if the statement was interrupted.
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(query, 0.2))
    assert database.fetch_rows("SELECT count(*) FROM orders") == [[3]]


def test_unsupported_dialect_is_rejected(connect):
    with pytest.raises(SkillError, match="SQLite or PostgreSQL, not oracle"):
        connect("oracle://").fetch_table("SELECT 1")


class TestSqlite:
    @pytest.mark.parametrize(
        "query",
        [
            "ATTACH '{directory}/other.db' AS other",
            "VACUUM INTO '{directory}/copy.db'",
            "PRAGMA user_version = 7",
            "PRAGMA journal_mode = WAL",
            "PRAGMA query_only = OFF",
            "PRAGMA soft_heap_limit = 0",
        ],
    )
    def test_query_modifies_no_files(self, sqlite, tmp_path, query):
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        with pytest.raises(SkillError, match=r"PERMISSION_DENIED.*sql_write"):
            sqlite.fetch_table(query.format(directory=tmp_path))
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    def test_schema_and_virtual_tables_are_readable(self, sqlite):
        sqlite.execute_sql(
            "CREATE VIRTUAL TABLE notes USING fts5(t); INSERT INTO notes VALUES ('a b')"
        )
        assert sqlite.fetch_rows("SELECT t FROM notes WHERE notes MATCH 'b'") == [["a b"]]
        assert list(sqlite.fetch_table("PRAGMA table_info(orders)")["name"]) == [
            "id",
            "region",
            "amount",
        ]

    @pytest.mark.parametrize(
        ("late_value", "first", "last"),
        [("0.5", 1.0, 0.5), ("'n/a'", "1", "n/a"), ("NULL", 1, None), ("x'00ff'", "1", "00ff")],
    )
    def test_type_change_in_later_batch_is_lossless(self, sqlite, late_value, first, last):
        rows = sqlite.fetch_rows(
            SERIES_CTE + f"SELECT CASE WHEN i > 8192 THEN {late_value} ELSE i END FROM n"
        )
        assert (rows[0], rows[-1], len(rows)) == ([first], [last], 10_000)

    def test_large_integer_mixed_with_floats_is_not_rounded(self, sqlite):
        query = SERIES_CTE + "SELECT CASE WHEN i > :after THEN 0.5 ELSE 9007199254740993 END FROM n"
        for threshold in (1, 8192):
            assert sqlite.fetch_rows(query, after=threshold)[0] == ["9007199254740993"]

    def test_missing_file_is_not_created(self, connect, tmp_path):
        with pytest.raises(SkillError, match=r"FILE_NOT_FOUND.*typo\.db"):
            connect(f"sqlite:///{tmp_path}/typo.db").fetch_table("SELECT 1")
        assert not list(tmp_path.iterdir())

    def test_non_database_file_is_unavailable(self, connect, tmp_path):
        (tmp_path / "sales.csv").write_text("date,region,amount\n" * 50)
        with pytest.raises(SkillError, match=r"UNAVAILABLE.*not a database"):
            connect(f"sqlite:///{tmp_path}/sales.csv").fetch_table("SELECT * FROM sales")

    def test_rows_in_wal_are_visible(self, sqlite, tmp_path):
        with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as writer:
            writer.executescript("PRAGMA journal_mode = WAL; INSERT INTO orders (id) VALUES (4)")
            assert sqlite.fetch_rows("SELECT count(*) FROM orders") == [[4]]


class TestPostgres:
    def test_column_types_are_converted(self, postgres):
        query = r"""SELECT 12345678901234567890.12, DATE '2026-01-02', true, '{"a": 1}'::jsonb,
            ARRAY[1, 2], '\xff'::bytea, $$a; :b$$, E'it\'s :c', :n::int + 1, '127.0.0.1'::inet"""
        assert postgres.fetch_rows(query, n="4") == [
            [
                *(Decimal("12345678901234567890.12"), dt.date(2026, 1, 2), True, '{"a": 1}'),
                *("[1, 2]", "ff", "a; :b", "it's :c", 5, "127.0.0.1"),
            ]
        ]

    def test_decimals_of_mixed_precision_stay_exact(self, postgres):
        rows = postgres.fetch_rows(
            SERIES_CTE + "SELECT CASE WHEN i < 5000 THEN 0.125 ELSE 1e12 END FROM n"
        )
        assert (rows[0], rows[-1]) == ([Decimal("0.125")], [10**12])

    def test_statement_after_nested_comment_is_rejected(self, postgres):
        with pytest.raises(SkillError, match="multiple commands"):
            postgres.fetch_table("SELECT 1 /* /* */ ' */; COMMIT; DELETE FROM orders; --'")

    def test_functions_cannot_write(self, postgres):
        postgres.execute_sql(
            "CREATE SEQUENCE tickets; CREATE FUNCTION purge() RETURNS int LANGUAGE sql "
            "AS $$ DELETE FROM orders; SELECT 1 $$"
        )
        postgres.fetch_table("SELECT set_config('default_transaction_read_only', 'off', false)")
        for call in ("purge()", "nextval('tickets')"):
            with pytest.raises(SkillError, match=r"PERMISSION_DENIED.*sql_write"):
                postgres.fetch_table(f"SELECT {call}")

    def test_sales_report_workflow_runs(self, postgres, project):
        query = "SELECT now() AS date, region, amount FROM orders"
        result = project.run("export_sales_report", {"database": postgres.url, "query": query})
        assert result.outputs["total"] == 30.75

    def test_broken_connection_is_replaced(self, postgres):
        with pytest.raises(SkillError, match="UNAVAILABLE"):
            postgres.fetch_table("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(1)")
        assert postgres.fetch_rows("SELECT 1") == [[1]]

    def test_unreachable_server_is_unavailable(self, connect):
        pytest.importorskip("psycopg")
        with socket.socket() as closed_port, pytest.raises(SkillError) as raised:
            closed_port.bind(("127.0.0.1", 0))
            port = closed_port.getsockname()[1]
            connect(f"postgres://ann:hunter2@127.0.0.1:{port}/shop").fetch_table("SELECT 1")
        assert raised.value.code == "UNAVAILABLE"
        assert "hunter2" not in raised.value.message
