"""Restore the fixture project as commit 697bb6f left it, in any directory.

This module defines the fixtures' encoding and imports nothing from skillway.
"""

import json
import re
import sqlite3
from base64 import b64decode, b64encode
from contextlib import closing
from hashlib import blake2b
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures/v1"
#: Replaces the project's absolute path in every fixture.
PROJECT_PLACEHOLDER = "/PROJECT_DIRECTORY"
#: The login name of the trusted caller, which is part of a last good value's key.
USER = "operator"
API_TOKEN = "fixture-token-1234"
URL_PASSWORD = "fixture-password"
#: This schedule is due on 2024-02-29, and not again before 2052.
SCHEDULE = {"workflow": "charge", "cron": "0 0 * 2 THU#5", "catch_up": "36500d"}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else b64decode(content["base64"]))


def encode_file(path):
    """Return the file's text, or `{"base64": …}` if it is binary, as `write_file` accepts it."""
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(path.read_bytes()).decode()}


def write_sources(directory):
    write_file(directory / "skills/fixture.py", (FIXTURES / "skills.py").read_text())
    for source in (FIXTURES / "workflows.yaml").read_text().split("---\n"):
        name = re.search(r"^name: (\w+)", source, re.MULTILINE)[1]
        write_file(directory / f"workflows/{name}.yaml", source)
    write_file(directory / "stock.csv", "code,count\n007,2\n010,5\n")
    write_file(directory / ".env", f"API_TOKEN={API_TOKEN}\n")
    # Simulated outages must not open a circuit breaker.
    write_file(directory / "skillway.yaml", "health: {failures: 0}\n")


def write_schedules(directory, names):
    schedules = {name: SCHEDULE | {"inputs": {"name": name}} for name in names}
    write_file(directory / "skillway.yaml", json.dumps({"schedules": schedules}))


def read_fixture(name, directory):
    return (FIXTURES / name).read_text("utf-8").replace(PROJECT_PLACEHOLDER, str(directory))


def restore_files(name, directory):
    (directory / ".skillway").mkdir(mode=0o700, exist_ok=True)
    for path, content in json.loads(read_fixture(name, directory)).items():
        write_file(directory / path, content)


def restore_database(name, directory, file_name):
    with closing(sqlite3.connect(directory / ".skillway" / file_name)) as connection:
        connection.executescript(read_fixture(name, directory))
        # The digests in a Temporal mirror cover machine-independent paths.
        if file_name == "store.sqlite":
            _recompute_digests(connection, directory)
        connection.execute("PRAGMA journal_mode = WAL")


def compute_digest(arguments):
    """Return the version 1 digest of a call's JSON-encoded `arguments`."""
    return blake2b(arguments.encode(), digest_size=16).hexdigest()


def _recompute_digests(connection, directory):
    """Argument digests cover absolute paths, so they depend on `directory`."""
    for position, text in connection.execute("SELECT position, entries FROM journal").fetchall():
        for *_, details in json.loads(text):
            if str(directory) in details.get("arguments", ""):
                text = text.replace(details["digest"], compute_digest(details["arguments"]))
        connection.execute("UPDATE journal SET entries = ? WHERE position = ?", (text, position))
    connection.commit()


def decode_payloads(value):
    """Replace the base64 in a history's payloads with text, so that it can be searched."""
    return _map_payloads(value, lambda data: b64decode(data).decode())


def encode_payloads(value):
    return _map_payloads(value, lambda text: b64encode(text.encode()).decode())


def _map_payloads(value, convert):
    if isinstance(value, list):
        return [_map_payloads(item, convert) for item in value]
    if not isinstance(value, dict):
        return value
    if "encoding" not in value.get("metadata", ()):
        return {key: _map_payloads(item, convert) for key, item in value.items()}
    metadata = {key: convert(item) for key, item in value["metadata"].items()}
    return {"metadata": metadata, "data": convert(value.get("data", ""))}
