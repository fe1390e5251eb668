import json
from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel

from skillway import Agent, Engine, ScriptedModel, Skill, SkillError, UsageError, skill
from skillway.models.model import EmptyReplyError, ToolCall

call = ScriptedModel.call


class Guest(BaseModel):
    name: str
    phone: str = ""


@skill(effect="once", use_when=["someone wants to eat out"], avoid_when=["they want delivery"])
def book_table(
    seats: int, place: Literal["inside", "terrace"] = "inside", guest: Guest | None = None
) -> str:
    """Reserve a table at the restaurant.

    Args:
        seats: How many people come.
    """
    raise AssertionError("deciding runs nothing")


@skill(effect="read")
def 查询天气(city: str) -> str:
    """查询一个城市的天气。"""
    return "晴"


def make_gauge_skill(number):
    return Skill.from_schema(
        name=f"gauge_{number}",
        description=f"Read gauge number {number}.",
        domain="even" if number % 2 == 0 else "odd",
        input_schema={},
        execute=dict,
        effect="read",
    )


def get_decision(request, *replies, mode="tools", gauge_count=0):
    model = ScriptedModel(replies, mode)
    skills = [book_table, 查询天气, *map(make_gauge_skill, range(gauge_count))]
    with Engine(skills=skills, durable=False) as engine:
        decision = Agent(engine, model).decide(request)
    assert not model.remaining
    return decision, model.requests


def test_decision_has_coerced_arguments_and_prompt_has_usage_hints():
    decision, [request] = get_decision("A table for 4", call("book_table", seats="4", place=None))
    assert (decision.skill, decision.arguments) == ("book_table", {"seats": 4})
    assert "Use when: someone wants to eat out. Avoid when: they want delivery." in str(request)


@pytest.mark.parametrize(
    ("reply", "text"), [("For how many?", "For how many?"), (EmptyReplyError(), "")]
)
def test_text_or_empty_reply_selects_no_skill(reply, text):
    decision, _ = get_decision("A table, please", reply)
    assert (decision.skill, decision.arguments, decision.text) == (None, {}, text)


@pytest.mark.parametrize(
    ("invalid_reply", "expected_message"),
    [
        (call("book_tabel", seats=4), 'did you mean "book_table"'),
        (call("book_table", seats="a few"), '"seats" must be an integer'),
        (call("book_table", seats=4, plase="inside"), 'did you mean "place"'),
        (call("book_table", seats=None), '"seats" is required'),
        (ToolCall("book_table", '{"seats": 4'), "invalid JSON"),
        (ToolCall("book_table", '{"seats": NaN}'), "invalid JSON"),
        (ToolCall("book_table", "[4]"), "must be a JSON object"),
    ],
)
def test_invalid_call_is_returned_to_model_for_repair(invalid_reply, expected_message):
    decision, requests = get_decision("A table for 4", invalid_reply, call("book_table", seats=4))
    assert expected_message in json.loads(requests[1].messages[-1]["content"])["error"]["message"]
    assert decision.arguments == {"seats": 4}


def test_unparsed_call_text_is_not_treated_as_answer():
    unparsed = '<tool_call>[{"name": "book_table", "arguments": {"seats": 4]'
    assert (
        get_decision("A table for 4", unparsed, call("book_table", seats=4))[0].skill
        == "book_table"
    )
    with pytest.raises(SkillError, match="SKILLWAY_MODEL_MODE=json"):
        get_decision("A table for 4", unparsed, unparsed)


def test_repair_attempts_are_limited():
    decision, _ = get_decision("A table", *[call("book_table") for _ in range(4)])
    assert decision.skill is None
    assert '"seats" is required' in decision.text


def test_offered_tools_are_limited_and_model_can_search():
    decision, [first, second] = get_decision(
        "Reserve a table near a gauge",
        call("find-skills", words="number 299", domain="odd"),
        call("gauge_299"),
        gauge_count=300,
    )
    assert len(first.tools) == len(second.tools) == 10
    assert first.tool_names[0] == "book_table"
    assert "gauge_299" not in first.tool_names
    assert second.tool_names[0] == decision.skill == "gauge_299"


def test_non_ascii_skill_name_is_sent_as_ascii():
    _, [request] = get_decision("北京天气", "?")
    [name] = set(request.tool_names) - {"book_table"}
    assert name.isascii()
    assert get_decision("北京天气", call(name, city="北京"))[0].skill == "查询天气"


def test_context_overflow_halves_tools_up_to_limit():
    overflow = SkillError("TOO_LARGE", "too long")
    _, requests = get_decision("Read a gauge", overflow, overflow, "Which?", gauge_count=30)
    assert [len(request.tools) for request in requests] == [10, 6, 4]
    with pytest.raises(SkillError, match="TOO_LARGE"):
        get_decision("Read a gauge", *[overflow] * 4)


@pytest.mark.parametrize("request_text", [" \n", "x" * 200_001], ids=["empty", "huge"])
def test_empty_or_oversized_request_is_rejected_before_model_request(request_text):
    with pytest.raises(UsageError):
        get_decision(request_text)


SELECTION_REPLY = {"name": "book_table"}


def test_json_mode_selects_skill_then_generates_arguments():
    arguments = {"seats": 4, "place": "terrace", "guest": {"name": None, "phone": None}}
    decision, requests = get_decision(
        "A terrace table for 4", SELECTION_REPLY, arguments, mode="json"
    )
    assert decision.arguments == {"seats": 4, "place": "terrace"}
    assert not any(request.tools for request in requests)
    assert "- seats (integer): How many people come." in requests[1].messages[-1]["content"]


def test_json_mode_asks_for_missing_required_field():
    decision, _ = get_decision("A table, please", SELECTION_REPLY, {"seats": None}, mode="json")
    assert decision.skill is None
    assert decision.text.endswith("- seats: How many people come.")


def test_json_mode_asks_before_using_skill_without_term_overlap():
    decision, _ = get_decision("Paint my fence", SELECTION_REPLY, mode="json")
    assert decision.skill is None
    assert "The nearest is book_table" in decision.text


def test_json_mode_accepts_selection_in_other_script():
    assert (
        get_decision("订四个人的位子", SELECTION_REPLY, {"seats": 4}, mode="json")[0].skill
        == "book_table"
    )


def test_json_mode_removes_guess_and_retains_paraphrase():
    arguments = {"seats": 2, "place": "terrace", "guest": {"name": "John Doe", "phone": None}}
    guesses = {"place": False, "guest.name": True}
    decision, _ = get_decision(
        "An outdoor table for two", SELECTION_REPLY, arguments, guesses, mode="json"
    )
    assert decision.arguments == {"seats": 2, "place": "terrace"}


@pytest.mark.parametrize("invalid_reply", ["Sure!", {"name": "book"}, "[]"])
def test_json_mode_repairs_unconstrained_reply(invalid_reply):
    decision, _ = get_decision(
        "A table for 4", invalid_reply, SELECTION_REPLY, {"seats": 4}, mode="json"
    )
    assert decision.skill == "book_table"
    with pytest.raises(SkillError, match="INVALID_OUTPUT"):
        get_decision("A table for 4", invalid_reply, invalid_reply, mode="json")


def get_json_decision(request, properties, required, *replies):
    """Return the JSON mode decision for one skill whose parameters are `properties`."""
    ship = Skill.from_schema(
        name="ship_parcel",
        description="Find a courier and ship a parcel.",
        input_schema={"type": "object", "properties": properties, "required": required},
        execute=dict,
        effect="read",
    )
    model = ScriptedModel([{"name": "ship_parcel"}, *replies], "json")
    with Engine(skills=[ship], durable=False) as engine:
        decision = Agent(engine, model).decide(request)
    assert not model.remaining
    return decision


TEXT = {"type": "string"}
CITY = {"type": "string", "description": "Such as 'Lyon'."}


def test_generic_term_does_not_ground_skill_selection():
    assert "The nearest is" in get_json_decision("Find a dentist", {}, []).text


@pytest.mark.parametrize("request_text", ["Ship the parcel", "寄送包裹"])
def test_guessed_required_value_becomes_question(request_text):
    decision = get_json_decision(
        request_text, {"city": CITY}, ["city"], {"city": "Lyon"}, {"city": True}
    )
    assert decision.skill is None
    assert "- city: Such as" in decision.text


@pytest.mark.parametrize(
    ("request_text", "value"),
    [
        ("Ship the parcel to Germany", "DE"),
        ("Ship the parcel to Nice", "Nice, France"),
        ("寄送包裹到北京", "Beijing"),
        ("Ship the parcel tomorrow", "2031-05-06"),
        ("Ship the parcel politely", "Dear sir, kindly handle this fragile box carefully"),
    ],
)
def test_derivable_required_value_needs_no_confirmation(request_text, value):
    assert get_json_decision(request_text, {"x": TEXT}, ["x"], {"x": value}).arguments == {
        "x": value
    }


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (TEXT, "5550100"),
        (TEXT, f"parcel {date.today()}"),
        (TEXT, "parcel left behind the garden shed"),
        ({"type": "integer"}, 3),
        ({"type": "object"}, {"zone": "north"}),
    ],
)
def test_guessed_optional_value_is_removed(schema, value):
    fields = {"id": TEXT, "extra": schema}
    arguments = {"id": "17", "extra": value}
    decision = get_json_decision("Ship parcel 17", fields, ["id"], arguments, {"extra": True})
    assert decision.arguments == {"id": "17"}


def test_number_may_be_computed_from_unused_number():
    decision = get_json_decision(
        "Ship a parcel of 2 kilos", {"grams": {"type": "integer"}}, [], {"grams": 2000}
    )
    assert decision.arguments == {"grams": 2000}


PARCELS = {"parcels": {"type": "array", "items": {"type": "object", "properties": {"id": TEXT}}}}


@pytest.mark.parametrize(
    ("next_item", "ids"), [({"id": "20"}, ["17", "20"]), ({"id": "17"}, ["17"]), (None, ["17"])]
)
def test_list_is_extended_only_with_items_that_use_request_numbers(next_item, ids):
    first_reply = {"parcels": [{"id": "17"}]}
    decision = get_json_decision(
        "Ship parcels 17 and 20", PARCELS, [], first_reply, {"next": next_item}
    )
    assert [parcel["id"] for parcel in decision.arguments["parcels"]] == ids


def test_guessed_list_item_is_removed():
    arguments = {"parcels": [{"id": "17"}, {"id": "unknown"}]}
    decision = get_json_decision("Ship parcel 17", PARCELS, [], arguments, {"parcels.1.id": True})
    assert decision.arguments == {"parcels": [{"id": "17"}]}


def test_optional_list_of_empty_strings_is_omitted():
    fields = {"to": {"type": "array", "items": TEXT}}
    assert get_json_decision("Ship the parcel", fields, [], {"to": ["", ""]}).arguments == {}
