"""Temporal histories that 697bb6f wrote replay without nondeterminism."""

import json

import pytest

from fleet import replay_histories
from migration.v1_project import FIXTURES, encode_payloads

pytest.importorskip("temporalio")


def test_every_history_replays(tmp_path):
    paths = sorted((FIXTURES / "histories").glob("*.json"))
    histories = [encode_payloads(json.loads(path.read_bytes())) for path in paths]
    failures = zip(paths, replay_histories(histories, tmp_path), strict=True)
    assert len(paths) > 30
    assert {path.stem: failure for path, failure in failures if failure} == {}
