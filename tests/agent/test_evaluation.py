import json

import pytest

from agent.model_stub import ModelStub
from skillway import Agent, ScriptedModel, SkillError, WorkflowError

SKILLS = '''
    from skillway import SkillError, skill

    @skill(effect="once", use_when=["an order is to be cancelled"], avoid_when=["it has shipped; use refund_order"])
    def cancel_order(number: str) -> None:
        """Cancel a customer's order."""
        raise AssertionError("nothing may run")

    @skill(effect="read")
    def refund_order(number: str) -> str:
        """Cancel a customer's order, when an order is to be cancelled."""
        return number

    @skill(effect="read")
    def bare() -> None: ...
'''
REQUESTS = """
    - {request: Cancel order 007, skill: cancel_order, arguments: {number: 007}}
    - {request: Refund order 8, skill: refund_order}
    - {request: Refund order 9, skill: refund_order}
    - {request: Cancel order 10, skill: cancel_order, arguments: {number: 10}}
    - {request: Sing a song, skill: null}
    - {request: Not labelled yet}
"""
call = ScriptedModel.call


@pytest.fixture
def shop_project(project):
    project.write("skills/shop.py", SKILLS)
    project.write("evals/requests.yaml", REQUESTS)
    return project


def test_evaluate_reports_accuracy_confusions_and_comparison_without_running(shop_project):
    first = [call("cancel_order", number=n) for n in ("007", "8", "9", "1")]
    second = [
        first[0],
        call("refund_order", number="8"),
        call("refund_order", number="9"),
        first[3],
    ]
    model = ScriptedModel([*first, "No.", *second, "No."])
    evaluation = Agent(shop_project.engine, model).evaluate(
        "evals/requests.yaml", compare={"refund_order": "Refund an order."}
    )
    assert (evaluation.accuracy, evaluation.unlabelled, evaluation.compared.accuracy) == (
        0.4,
        1,
        0.8,
    )
    assert evaluation.confused == [
        {"expected": "refund_order", "chosen": "cancel_order", "count": 2}
    ]
    assert evaluation.verdicts[3].problems == ['number: expected "10", got "1"']
    assert ["Refund an order." in json.dumps(model.requests[n].tools) for n in (1, 6)] == [
        False,
        True,
    ]
    assert shop_project.engine.runs() == []


def test_evaluate_raises_on_unknown_label_or_unavailable_server(shop_project):
    agent = Agent(shop_project.engine, ScriptedModel([SkillError("UNAVAILABLE", "down")]))
    with pytest.raises(SkillError, match="down"):
        agent.evaluate("evals/requests.yaml")
    shop_project.write(
        "r.jsonl",
        '{"request": "a", "skill": null}\n\n{"request": "\\ud83d\\ude00", "skill": "cancel_ordr"}',
    )
    with pytest.raises(WorkflowError, match=r'r.jsonl:3:.*did you mean "cancel_order"'):
        agent.evaluate("r.jsonl")


def test_cli_reports_accuracy(shop_project, monkeypatch):
    with ModelStub(monkeypatch) as server:
        server.replies = ["I cannot."] * 10
        process = shop_project.run_cli("eval", "--at-least", "50")
        assert shop_project.run_cli("eval", "--json").json["accuracy"] == 0.2
    assert process.status == 1
    assert "Accuracy: 1 of 5 right (20%)" in process.stdout
    assert "2× expected cancel_order, chose no call" in process.stdout


def test_wrong_choices_are_exported_once_with_successful_skill(shop_project):
    replies = [
        call("cancel"),
        call("refund_order", number="1"),
        "Done.",
        call("refund_order", number="2"),
        "Done.",
    ]
    agent = Agent(shop_project.engine, ScriptedModel(replies))
    agent.ask("Refund order 1 of bo@corp.example.org")
    correct_reply = agent.ask("Refund order 2")
    expected_item = {
        "request": "Refund order 1 of person1@example.com",
        "chosen": "cancel",
        "skill": "refund_order",
    }
    assert agent.export_wrong_choices() == [expected_item]
    assert agent.export_wrong_choices(correct_reply.conversation) == [
        {"request": "Refund order 2", "chosen": "refund_order"}
    ]
    export = ("conversations", "export", "--to", "evals/requests.yaml", "--json")
    assert (shop_project.run_cli(*export).json, shop_project.run_cli(*export).json) == (
        [expected_item],
        [],
    )
    assert (
        len(
            Agent(shop_project.engine, ScriptedModel(["No."] * 6))
            .evaluate("evals/requests.yaml")
            .verdicts
        )
        == 6
    )


def test_check_flags_missing_usage_hints_and_overlapping_descriptions(shop_project):
    findings = [
        (item["message"].split()[0], item["code"])
        for item in shop_project.run_cli("check", "--descriptions", "--json").json
    ]
    assert sorted(findings) == [
        ("bare", "no-avoid-when"),
        ("bare", "no-description"),
        ("bare", "no-use-when"),
        ("refund_order", "no-avoid-when"),
        ("refund_order", "no-use-when"),
        ("refund_order", "overlapping-description"),
    ]
    assert shop_project.run_cli("check", "--json").json == []


def test_builtin_and_starter_descriptions_pass_check(project):
    project.run_cli("init")
    names = [item.name for item in project.engine.catalogue()]
    assert [str(f) for name in names for f in project.engine.check_descriptions(name)] == []
