"""The serialization of events and step keys."""

import json
import random
from typing import get_args

import pytest

from skillway.common.files import FileRef
from skillway.common.status import RunError, RunStatus, StepStatus, StepSummary, Usage
from skillway.interpreter import events as steps
from skillway.interpreter import requests
from skillway.interpreter.keys import ROOT_KEY, StepKey
from skillway.runs import events
from skillway.runs.codec import decode_event, encode_event

KEY, TIME = StepKey.parse("each[3]/fetch#2"), 1_700_000_000.123456
CALL = events.CallInfo("each[3]/fetch", "fetch@1.0.0", "0a1b", '{"url":"é"}')
UNDO_CALL = events.CallInfo("pay", "refund@2.0.0", "2c3d", "{}", "undo", is_once=True)
USAGE = Usage(requests=2, input_tokens=30, cached_tokens=10, output_tokens=5, cost=0.25)
FILES = [FileRef("/output/a.csv", "ab" * 32), FileRef("/output/directory")]
CALL_RESULTS = [
    requests.CallSucceeded(None, [], (), []),
    requests.CallSucceeded({"error": 0}, [], (), [], usage=Usage(requests=1), seconds=0.0),
    requests.CallSucceeded([1], [(0.5, "Partial.")], [FILES[0].path], FILES, USAGE, "run-1", 1.5),
    requests.CallFailed("TIMEOUT", ""),
    requests.CallFailed("UNAVAILABLE", "down", 0.0, True, "Traceback", USAGE, "run-1:pay", 2.0),
    requests.CallCancelled(0.5),
    requests.ApprovalRequired("effect", "Pay?", 0.1),
]
EVENTS = [
    steps.StepStarted(KEY, TIME),
    steps.StepFinished(KEY, TIME, StepSummary(StepStatus.DEGRADED, 0.5, 2, 1.25)),
    steps.StepFinished(StepKey.parse("pay"), TIME, StepSummary(StepStatus.SKIPPED)),
    steps.BranchFinished(KEY, TIME, "fetch", "TIMEOUT", "value", note="Stale."),
    steps.BranchFinished(KEY, TIME, "fetch", "TIMEOUT", "skill", error=RunError("BUG", "x", None)),
    steps.OutputRejected(KEY, TIME),
    steps.UndoStarted(KEY, TIME),
    steps.UndoSucceeded(KEY, TIME),
    steps.UndoFailed(KEY, TIME),
    events.CallStarted(KEY, TIME, UNDO_CALL),
    *(events.CallFinished(KEY, TIME, CALL, result) for result in CALL_RESULTS),
    events.DecisionRequested(KEY, TIME, CALL, requests.WaitReason.APPROVAL, "Pay?"),
    events.DecisionMade(KEY, TIME, CALL, requests.Decision(requests.Verdict.EXPIRE, None)),
    events.DecisionMade(KEY, TIME, CALL, requests.Decision(requests.Verdict.DONE, "ann", 0, True)),
    events.DecisionCancelled(KEY, TIME),
    events.RequestFinished(KEY, TIME, requests.DeadlineReached(0.25)),
    events.RequestFinished(KEY, TIME, requests.LastGoodLoaded()),
    events.RequestFinished(
        KEY, TIME, requests.LastGoodLoaded(requests.LastGoodValue(None, 0.5, True), 60.0)
    ),
    events.RequestFinished(KEY, TIME, requests.LastGoodSaved()),
    events.CancelRequested(ROOT_KEY, TIME, "cancelled by ann", "ann"),
    events.RunFinished(ROOT_KEY, TIME, RunStatus.DEGRADED),
]


@pytest.mark.parametrize("event", EVENTS, ids=lambda event: type(event).__name__)
def test_event_round_trips_through_json(event):
    assert decode_event(json.loads(json.dumps(encode_event(event)))) == event


def test_examples_include_every_event_and_result_type():
    assert set(map(type, EVENTS)) == set(get_args(events.Event))
    result_types = {type(event.result) for event in EVENTS if hasattr(event, "result")}
    assert result_types == set(get_args(requests.RequestResult))


def test_step_key_prints_the_documented_syntax():
    key = ROOT_KEY.with_step("each").with_item(3).with_step("fetch").with_attempt(2)
    assert str(key.with_suffix("undo")) == "each[3]/fetch#2!undo"
    assert (key.address, str(key.identity), key.top_level_step) == (
        "each/fetch",
        "each[3]/fetch",
        "each",
    )
    assert (StepKey.parse(""), str(ROOT_KEY)) == (ROOT_KEY, "")


def test_random_step_keys_round_trip_through_text():
    generator = random.Random(0)
    markers = [
        (StepKey.with_item, "[{}]"),
        (StepKey.with_attempt, "#{}"),
        (StepKey.with_branch, "~{}"),
        (StepKey.with_case, ":{}"),
        (StepKey.with_reissue, "+{}"),
    ]
    for _ in range(2000):
        step_ids = generator.choices(["a", "fetch_2", "undo", "B9"], k=generator.randint(1, 4))
        key, levels = ROOT_KEY, []
        for step_id in step_ids:
            key, text = key.with_step(step_id), step_id
            for add_marker, template in generator.choices(markers, k=generator.randint(0, 3)):
                number = generator.choice([0, 1, 12, 1000])
                key, text = add_marker(key, number), text + template.format(number)
            levels.append(text)
        expected = "/".join(levels)
        if suffix := generator.choice(["", "undo", "approval", "delay"]):
            key, expected = key.with_suffix(suffix), f"{expected}!{suffix}"
        assert (str(key), StepKey.parse(expected)) == (expected, key)
        assert key.list_step_addresses()[-1] == "/".join(step_ids)
