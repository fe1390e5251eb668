import json

from hypothesis import given, settings
from hypothesis import strategies as st

from skillway.agent.history import trim_history, truncate_json
from skillway.models.model import Completion, ToolCall, minify_json

fast_settings = settings(derandomize=True, max_examples=60, deadline=None, database=None)
json_values = st.recursive(
    st.none() | st.integers() | st.text(max_size=5).map(lambda text: text * 300),
    lambda children: (
        st.lists(children, max_size=30) | st.dictionaries(st.text(max_size=9), children)
    ),
)


def build_history(exchanges):
    """`exchanges` has a list for each request, with the call count of each turn."""
    messages = []
    for index, turns in enumerate(exchanges):
        messages.append({"role": "user", "content": f"request {index}"})
        for call_count in turns:
            calls = tuple(ToolCall("add", "{}") for _ in range(call_count))
            messages.append(Completion("said", calls).to_message())
            messages += [{"role": "tool", "tool_call_id": c.id, "content": "3"} for c in calls]
    return messages


@fast_settings
@given(st.lists(st.lists(st.integers(0, 3), max_size=4), min_size=1), st.integers(0, 3000))
def test_trim_history_never_separates_call_from_result(exchanges, budget):
    messages = build_history(exchanges)
    trimmed = trim_history(messages, budget)
    called = [call["id"] for message in trimmed for call in message.get("tool_calls", ())]
    assert called == [message["tool_call_id"] for message in trimmed if message["role"] == "tool"]
    assert trimmed[0]["role"] == "user"
    assert {"role": "user", "content": f"request {len(exchanges) - 1}"} in trimmed
    assert trimmed[-1] == messages[-1]
    assert len(minify_json(trimmed)) <= max(budget, 700)


def test_history_within_budget_is_unchanged():
    messages = build_history([[1, 0], [2, 0], []])
    assert trim_history(messages, 10_000) == messages


@fast_settings
@given(json_values)
def test_truncate_json_bounds_any_value(value):
    assert len(minify_json(truncate_json(value, 1000))) <= 1100


def test_truncate_json_preserves_structure_and_marks_omissions():
    truncated = truncate_json({"rows": [{"n": n} for n in range(5000)], "total": 42}, 500)
    assert truncated["total"] == 42
    assert truncated["rows"][0] == {"n": 0}
    assert truncated["rows"][-1] == f"… {5001 - len(truncated['rows'])} more items not shown"
    assert len(json.dumps(truncated)) < 700
