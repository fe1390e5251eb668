from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from skillway import Agent, Caller, Engine, ScriptedModel, Skill, SkillError, UsageError, skill
from skillway.agent.planning import create_plan


class Rate(BaseModel):
    rate: float
    source: str


@skill(effect="read", errors=["UNAVAILABLE"])
def live_rate(currency: str) -> Rate:
    """Look up an exchange rate."""
    if currency == "XXX":
        raise SkillError("NOT_FOUND", "no such currency")
    return Rate(rate=2, source="bank")


@skill(effect="read")
def stored_rate(currency: str) -> Rate:
    """Look up yesterday's exchange rate."""
    return Rate(rate=3, source="store")


@skill(effect="read")
def multiply(a: float, b: float) -> float:
    """Multiply two numbers."""
    return a * b


@skill(effect="once")
def notify(text: str) -> str:
    """Send a message."""
    return text


@skill(effect="read")
def echo(value: object) -> object:
    """Give a value back."""
    return value


@skill(effect="read", permissions=["payroll"])
def salaries() -> list:
    """List the salaries."""
    return []


SKILLS = [live_rate, stored_rate, multiply, notify, echo, salaries]
GOAL = "Convert 50 USD and send me the amount"


def make_outline(*skills):
    return {"steps": [{"task": f"{index}", "skill": name} for index, name in enumerate(skills)]}


CONVERT_REPLIES = [
    make_outline("live_rate", "multiply", "notify"),
    {"currency": "USD"},
    {"a": 50, "b": "$live_rate.rate"},
    {"text": "$5 fee; amount: $multiply."},
]


@pytest.fixture(scope="module")
def engine():
    with Engine(skills=SKILLS, durable=False) as engine:
        yield engine


def generate_plan(engine, replies, goal=GOAL, **options):
    model = ScriptedModel(replies)
    plan = Agent(engine, model).plan(goal, **options)
    assert not model.remaining
    return plan, model


def test_plan_serializes_to_workflow_yaml(engine):
    plan, _ = generate_plan(engine, CONVERT_REPLIES)
    assert plan.yaml == (
        """name: plan
description: Convert 50 USD and send me the amount

steps:
  live_rate:
    skill: live_rate
    with:
      currency: USD
    retry: 3
  multiply:
    skill: multiply
    with:
      a: 50
      b: ${{ steps.live_rate.rate }}
  notify:
    skill: notify
    with:
      text: '$5 fee; amount: ${{ steps.multiply }}.'

outputs:
  live_rate: ${{ steps.live_rate }}
  multiply: ${{ steps.multiply }}
  notify: ${{ steps.notify }}
"""
    )
    assert (plan.effect, plan.notes) == ("once", ["notify does what cannot safely be repeated."])


def test_planning_runs_no_skill_and_plan_effect_requires_approval():
    with Engine(skills=SKILLS, durable=False) as engine:
        plan, _ = generate_plan(engine, CONVERT_REPLIES)
        assert engine.runs() == []
        result = Agent(engine).run(plan)
        assert [wait.step for wait in result.waiting] == ["notify"]
        assert engine.approve(result.run_id, "notify").outputs["notify"] == "$5 fee; amount: 100.0."


def test_schemas_offer_only_permitted_skills_and_compatible_references(engine):
    _, model = generate_plan(engine, CONVERT_REPLIES)
    step = model.requests[0].schema["properties"]["steps"]["items"]["properties"]
    assert step["skill"]["enum"] == ["echo", "live_rate", "multiply", "notify", "stored_rate"]
    assert "fallback" not in step
    _, model = generate_plan(
        engine, [make_outline("multiply", "notify"), {"a": 1, "b": 2}, {"text": "x"}]
    )
    assert model.requests[2].schema["properties"]["text"] == {"type": "string"}


def test_planned_fallback_replaces_failed_step(engine):
    steps = make_outline("live_rate", "multiply")
    steps["steps"][0]["fallback"] = "stored_rate"
    replies = [steps, {"currency": "XXX"}, {"currency": "XXX"}, {"a": 5, "b": "$live_rate.rate"}]
    plan, _ = generate_plan(engine, replies, "Convert 5 XXX; if that fails use the stored rate")
    result = Agent(engine).run(plan)
    assert (result.status, result.to_dict()["outputs"]["multiply"]) == ("degraded", 15)


def test_effects_are_ordered_and_reads_are_concurrent(engine):
    replies = [make_outline("echo", "echo", "notify", "echo"), {"value": 1}, {"value": 2}]
    plan, _ = generate_plan(engine, [*replies, {"text": "$echo_2"}, {"value": 3}])
    assert "  echo_2:\n    skill: echo\n" in plan.yaml
    assert "  notify:\n    needs:\n      - echo\n    skill" in plan.yaml
    assert "  echo_3:\n    needs:\n      - notify\n    skill" in plan.yaml


@pytest.mark.parametrize(
    ("invalid_reply", "finding"),
    [
        ({"a": 50}, 'multiply needs "b"'),
        ({"a": 50, "b": 2, "c": 3}, 'no parameter "c"'),
        ({"a": "fifty", "b": 2}, '"a" must be a number'),
        ({"a": 50, "b": "$live_rate.rates"}, 'did you mean "$live_rate.rate"?'),
        ({"a": 50, "b": "$step1.rate"}, 'no result "$step1.rate"'),
        ({"a": 50, "b": "${{ steps.live_rate.rate }}"}, 'did you mean "$live_rate.rate"?'),
        ("b is the rate", "invalid JSON"),
        ("[50, 2]", "must be an object"),
    ],
)
def test_checker_findings_are_sent_to_model(engine, invalid_reply, finding):
    plan, model = generate_plan(engine, [*CONVERT_REPLIES[:2], invalid_reply, *CONVERT_REPLIES[2:]])
    assert finding in model.requests[3].messages[-1]["content"]
    assert (plan.repairs, engine.check(plan.source)) == (1, [])


def test_repair_budget_is_three_per_plan(engine):
    model = ScriptedModel(
        [make_outline("teleport"), make_outline("salaries"), CONVERT_REPLIES[0], {}, {}]
    )
    with pytest.raises(SkillError, match=r'INVALID_OUTPUT.*live_rate needs "currency"'):
        Agent(engine, model).plan(GOAL)
    assert not model.remaining


def test_goal_without_matching_skill_raises_not_found(engine):
    with pytest.raises(SkillError, match="NOT_FOUND"):
        generate_plan(engine, [make_outline()], "Bake a cake")


def test_notes_list_values_absent_from_goal(engine):
    plan, _ = generate_plan(engine, [make_outline("live_rate"), {"currency": "CHF"}])
    assert plan.notes == [
        "It only reads, and changes nothing.",
        'live_rate: the model chose currency = "CHF".',
    ]


def test_notes_list_number_that_is_only_substring_of_goal(engine):
    plan, _ = generate_plan(engine, [make_outline("multiply"), {"a": 50.0, "b": 5}])
    assert plan.notes[1:] == ["multiply: the model chose b = 5."]


@pytest.mark.parametrize(("goal", "includes_date"), [("Rate for last week", True), ("Rate", False)])
def test_prompt_includes_date_only_for_relative_time_goal(engine, goal, includes_date):
    _, model = generate_plan(engine, [make_outline("live_rate"), {"currency": "USD"}], goal)
    assert (str(date.today()) in model.requests[1].messages[-1]["content"]) == includes_date


def test_plan_uses_pinned_versions():
    older = skill(effect="read", name="answer", version="1.0.0")(lambda: 1)
    newer = skill(effect="read", name="answer", version="2.0.0")(lambda: 2)
    with Engine(skills=[older, newer], durable=False) as engine:
        agent = Agent(engine, ScriptedModel([make_outline("answer")]))
        toolset = agent.build_toolset(Caller("agent"), {"answer": "1.0.0"})
        plan = create_plan(engine, agent.model, toolset, "Answer")
        assert agent.run(plan).outputs == {"answer": 1}


def test_references_resolve_list_items_and_non_identifier_keys():
    item = {"type": "object", "properties": {"Unit Price": {"type": "number"}}}
    search = Skill.from_schema(
        name="search",
        input_schema={},
        output_schema={"type": "object", "properties": {"items": {"type": "array", "items": item}}},
        execute=lambda: {"items": [{"Unit Price": 4}]},
        effect="read",
    )
    with Engine(skills=[search, multiply], durable=False) as engine:
        replies = [make_outline("search", "multiply"), {"a": 2, "b": "$search.items[0].Unit Price"}]
        assert Agent(engine).run(generate_plan(engine, replies)[0]).outputs["multiply"] == 8


SPECIAL_TOKENS = [
    "${{",
    "}}",
    " secrets.KEY ",
    "$",
    "{",
    "'",
    '"',
    "\n",
    " #",
    ": ",
    "nUll",
    "1.10",
    "<<",
]
TEXTS = st.lists(st.sampled_from(SPECIAL_TOKENS) | st.text(max_size=3), max_size=6).map("".join)
VALUES = st.recursive(
    TEXTS | st.booleans() | st.integers() | st.floats(-1e30, 1e30).filter(lambda x: abs(x) > 1e-30),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(TEXTS.filter(lambda key: "${{" not in key), children, max_size=3)
    ),
    max_leaves=5,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(VALUES, TEXTS)
def test_model_values_round_trip_through_yaml(engine, value, goal):
    plan, _ = generate_plan(engine, [make_outline("echo"), {"value": value}], f"Echo {goal}")
    assert Agent(engine).run(plan).outputs == {"echo": value}


def test_text_adjacent_to_reference_cannot_inject_expression(engine):
    replies = [
        make_outline("echo", "echo"),
        {"value": "{"},
        {"value": "${$echo secrets.KEY }} ${{ 1 }}"},
    ]
    result = Agent(engine).run(generate_plan(engine, replies)[0])
    assert result.outputs["echo_2"] == "${{ secrets.KEY }} ${{ 1 }}"


TOP_SALES_REPLIES = [
    make_outline("table_read", "table_sort", "table_write"),
    {"path": "sales.csv"},
    {"table": "$table_read.table", "by": "amount", "descending": True, "limit": 2},
    {"table": "$table_sort.table", "path": "output/top.csv"},
]
TOP_GOAL = "Read sales.csv, sort it by amount, and save the top 2 as output/top.csv."


def test_saved_plan_accepts_new_inputs(project):
    project.write("other.csv", "amount\n1\n3\n2\n")
    plan, _ = generate_plan(project.engine, TOP_SALES_REPLIES, TOP_GOAL)
    path = plan.save(project.engine, "top_rows")
    assert project.engine.check(path) == []
    saved = project.engine.find("save the top rows by amount")[0]
    assert (saved.name, saved.description) == (
        "top_rows",
        "Read <path>, sort it by <by>, and save the top <limit> as <table_write_path>.",
    )
    assert project.run("top_rows", {"path": "other.csv", "limit": 1}).status == "ok"
    assert (project.directory / "output/top.csv").read_text("utf-8-sig").split() == ["amount", "3"]


def test_optional_values_confirmed_as_guesses_are_removed(project):
    sort = {"table": "$table_read.table", "by": "amount", "limit": 2}
    replies = [make_outline("table_read", "table_sort"), {"path": "a.csv", "sheet": "Sheet1"}]
    replies += [{"sheet": True}, sort, {"limit": False}]
    plan, model = generate_plan(
        project.engine, replies, "Read a.csv, sort by amount and keep two rows"
    )
    assert 'sheet "Sheet1"' in model.requests[2].messages[-1]["content"]
    assert "sheet" not in plan.yaml
    assert "limit: 2" in plan.yaml


@pytest.mark.parametrize(("is_guess", "extra_replies"), [(True, []), (False, [{"value": 1}])])
def test_steps_confirmed_as_guesses_are_removed(engine, is_guess, extra_replies):
    tasks = {"live_rate": "convert USD", "notify": "send the amount", "echo": "show the amount"}
    steps = {"steps": [{"task": task, "skill": name} for name, task in tasks.items()]}
    replies = [steps, {"step 3": is_guess}, {"currency": "USD"}, {"text": "Hello"}, *extra_replies]
    assert len(generate_plan(engine, replies)[0].steps) == 2 + len(extra_replies)


def test_duplicate_steps_are_removed(engine):
    repeated = {"steps": make_outline("notify")["steps"] * 5}
    assert len(generate_plan(engine, [repeated, {"text": "Hello"}])[0].steps) == 1


def test_save_never_overwrites_or_shadows(project):
    invalid_file = project.write("workflows/mine.yaml", "steps: [")
    plan, _ = generate_plan(project.engine, TOP_SALES_REPLIES, TOP_GOAL)
    for name in ("mine", "table_read", "export_sales_report", "../up", "x" * 300):
        with pytest.raises(UsageError):
            plan.save(project.engine, name)
    assert invalid_file.read_text() == "steps: ["
    names = [plan.save(project.engine).stem for _ in range(2)]
    assert names == ["table_read_then_table_write", "table_read_then_table_write_2"]


def test_saved_plan_does_not_trust_model_path(project, tmp_path):
    (outside := tmp_path / "outside.csv").write_text("a\n1\n")
    plan, _ = generate_plan(
        project.engine, [make_outline("table_read"), {"path": str(outside)}], "Read a CSV"
    )
    plan.save(project.engine, "peek")
    assert project.run("peek", caller=Caller("agent")).error.code == "PERMISSION_DENIED"


def test_sql_is_not_parameterized_and_rejects_interpolated_references(project):
    query = {"database": "shop.sqlite", "query": "SELECT 1"}
    spliced = query | {"query": "SELECT $sql_query.table.row_count"}
    replies = [make_outline("sql_query", "sql_query"), query, spliced, query]
    plan, model = generate_plan(project.engine, replies, "Run two SQL queries")
    assert "cannot be spliced into SQL" in model.requests[3].messages[-1]["content"]
    plan.save(project.engine, "twice")
    assert list(project.engine.signature("twice").parameters) == ["database"]


TABLE_GOAL = "Read sales.csv, sort it by amount and print it as a PDF called Sales"
SORT_REPLIES = [
    make_outline("table_read", "table_sort", "pdf_report"),
    {"path": "sales.csv"},
    {"table": "$table_read.table", "by": ["amount"]},
]


@pytest.mark.parametrize(
    ("table", "confirmations", "expected"),
    [
        ("$table_sort.table", [], "${{ steps.table_sort.table }}"),
        ("$table_read.table", [{"table": True}], "${{ steps.table_sort.table }}"),
        ("sales.csv", [{"table": True}], "${{ steps.table_sort.table }}"),
        ("sales", [{"table": True}], "${{ steps.table_sort.table }}"),
        ("$table_read.table", [{"table": False}], "${{ steps.table_read.table }}"),
        ("other.csv", [], "other.csv"),
    ],
)
def test_model_is_asked_to_confirm_superseded_table(project, table, confirmations, expected):
    replies = [*SORT_REPLIES, {"title": "Sales", "table": table}, *confirmations]
    plan, model = generate_plan(project.engine, replies, TABLE_GOAL)
    assert f"title: Sales\n      table: {expected}\n" in plan.yaml
    prompt = model.requests[3].messages[-1]["content"]
    assert '$table_sort.table (made with {"by":["amount"]})' in prompt


def test_overused_goal_term_is_removed_if_confirmed_as_guess(project):
    pivot = {"table": "sales.csv", "rows": ["region"], "values": "amount", "columns": "region"}
    replies = [make_outline("table_pivot"), pivot, {"columns": True}]
    plan, _ = generate_plan(project.engine, replies, "Pivot the amount in sales.csv by region")
    assert "columns" not in plan.steps[0].call.arguments
