"""Migrate copies of the project `argv[1]`, killing each copy's process at a different operation.

An operation is a SQL statement or a file removal. Prints a JSON object that maps the directory of
each copy to the operation before which its process received SIGKILL.
"""

import json
import os
import random
import shutil
import signal
import sqlite3
import sys
from pathlib import Path

from skillway import Engine

SAMPLE_SIZE = 10


def open_store(directory, handle_operation):
    connect = sqlite3.connect

    def connect_with_trace(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(handle_operation)
        return connection

    def trace_removal(event, arguments):
        if event == "os.remove":
            handle_operation(f"remove {Path(arguments[0]).name}")

    sqlite3.connect = connect_with_trace
    sys.addaudithook(trace_removal)
    Engine(directory).store.runs.find_run("absent")


def run_migration(source, kill_index):
    """Return the copy's directory, its exit code, and the operations that it reached."""
    directory, operations = shutil.copytree(source, f"{source}-{kill_index}"), []
    log = Path(directory, "operations.json")

    def handle_operation(operation):
        operations.append(operation)
        if len(operations) - 1 == kill_index:
            log.write_text(json.dumps(operations))
            os.kill(os.getpid(), signal.SIGKILL)

    if not (process_id := os.fork()):
        open_store(directory, handle_operation)
        log.write_text(json.dumps(operations))
        os._exit(0)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
    return directory, exit_code, json.loads(log.read_text())


def main(source):
    _, _, operations = run_migration(source, None)
    commit_index = operations.index("COMMIT")
    indexes = {0, *range(commit_index - 1, len(operations))}
    indexes.update(random.Random(0).sample(range(commit_index), SAMPLE_SIZE))
    killed = {}
    for index in sorted(indexes):
        directory, exit_code, reached = run_migration(source, index)
        assert exit_code == -signal.SIGKILL, f"exit code {exit_code} at operation {index}"
        killed[directory] = reached[-1]
    print(json.dumps(killed))


if __name__ == "__main__":
    main(sys.argv[1])
