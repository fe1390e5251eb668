"""Replay Temporal histories against the current workflow code.

Reads a JSON list of `{workflow_id, events}` from stdin, and prints a JSON list with each history's
replay failure, or null. Payloads in the shared store are read from the current directory's project.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from skillway.backends.temporal.payloads import create_converter
from skillway.backends.temporal.shared_store import SharedStore
from skillway.backends.temporal.worker import WORKFLOW_OPTIONS


async def read_histories():
    for history in json.load(sys.stdin):
        yield WorkflowHistory.from_json(history["workflow_id"], {"events": history["events"]})


async def main():
    converter = create_converter(SharedStore(".skillway/shared", Path.cwd(), {}))
    replayer = Replayer(data_converter=converter, **WORKFLOW_OPTIONS)
    async with replayer.workflow_replay_iterator(read_histories()) as results:
        failures = [result.replay_failure async for result in results]
        print(json.dumps([failure and repr(failure) for failure in failures]), flush=True)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main())
