"""The `database` fixture runs each test on SQLite and on a temporary PostgreSQL server."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from skills.reports.recording import RecordingContext
from skillway_skills.databases.query import sql_query
from skillway_skills.databases.write import sql_write

ORDERS_SQL = """
    CREATE TABLE orders (id INTEGER PRIMARY KEY, region TEXT, amount NUMERIC(12, 2));
    INSERT INTO orders VALUES (1, '华东', 10.5), (2, 'North', 20.25), (3, NULL, NULL)
"""


class DatabaseClient:
    def __init__(self, url, ctx):
        self.url, self.ctx = url, ctx

    def fetch_table(self, query, **params):
        return asyncio.run(sql_query(self.url, query, self.ctx, params)).table

    def fetch_rows(self, query, **params):
        table = self.fetch_table(query, **params)
        return table.astype(object).where(table.notna(), None).values.tolist()

    def execute_sql(self, sql, **options):
        return asyncio.run(sql_write(self.url, sql, self.ctx, **options)).changed_rows


@pytest.fixture(scope="session")
def postgres_url():
    pytest.importorskip("psycopg", reason="the postgres extra is not installed")
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not initdb:
        pytest.skip("no PostgreSQL server is installed (on Debian: apt-get install postgresql)")
    bin_dir = Path(initdb).resolve().parent
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:

        def run_program(program, *arguments):
            command = [bin_dir / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, capture_output=True)

        if user:
            shutil.chown(directory, user)
        run_program(
            "initdb", "-U", "owner", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"
        )
        run_program(
            "pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory} -F"
        )
        yield f"postgresql://owner@127.0.0.1:{port}/postgres"
        run_program("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def connect(tmp_path_factory):
    ctx = RecordingContext(tmp_path_factory.mktemp("context"))
    yield lambda url: DatabaseClient(url, ctx)
    for resource in ctx.resources.values():
        resource.close()


@pytest.fixture
def sqlite(connect, tmp_path):
    client = connect(f"sqlite:///{tmp_path}/shop.sqlite")
    client.execute_sql(ORDERS_SQL, create=True)
    return client


@pytest.fixture
def postgres(connect, postgres_url):
    client = connect(postgres_url)
    client.execute_sql(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {ORDERS_SQL}")
    return client


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)
