"""Measure how often a model selects the correct skill and arguments, or correctly declines.

    python benchmarks/calling.py {calling,calling-zh} {plain,tools,json}

`plain` sends every candidate as `tools` in one request. `tools` and `json` are skillway's two
modes. Set OPENAI_BASE_URL, OPENAI_API_KEY and SKILLWAY_MODEL first.
"""

from __future__ import annotations

import argparse
import json
import os
import re
from datetime import date
from typing import Any

import httpx2
import openai
from evals import CACHE_DIRECTORY, CachingTransport, Case, normalize_value, read_jsonl, split_cases

from skillway import Signature, SkillError
from skillway.agent.tool_selection import ToolSelector
from skillway.agent.toolset import Toolset
from skillway.models.endpoint import OpenAIModel
from skillway.registry.search import SearchIndex

SAMPLE_SIZE = 60
DEFAULT_DATE = date(2027, 1, 2)

Choice = tuple[str | None, dict[str, Any]]


def to_identifier(name: str) -> str:
    return name.replace(".", "_")


def format_request(case: Case) -> str:
    return f"{case.get('context', '')}\n{case['request']}".strip()


def get_case_date(case: Case) -> date:
    match = re.search(r"(\d+)年(\d+)月(\d+)日", case.get("context", ""))
    return date(*map(int, match.groups())) if match else DEFAULT_DATE


def choose_with_openai(case: Case, transport: CachingTransport) -> Choice:
    client = openai.OpenAI(http_client=httpx2.Client(transport=transport), timeout=3600)
    tools: Any = [
        {"type": "function", "function": skill | {"name": to_identifier(skill["name"])}}
        for skill in case["skills"]
    ]
    response = client.chat.completions.create(
        model=os.environ["SKILLWAY_MODEL"],
        messages=[{"role": "user", "content": format_request(case)}],
        tools=tools,
        temperature=0,
        max_tokens=300,
    )
    for call in response.choices[0].message.tool_calls or ():
        if call.type == "function":
            return call.function.name, json.loads(call.function.arguments)
    return None, {}


def choose_with_skillway(case: Case, transport: CachingTransport, mode: str) -> Choice:
    """Replicate `Agent.decide` with the case's skills as the catalogue and a fixed date."""
    signatures = [
        Signature(
            to_identifier(skill["name"]),
            "read",
            {"additionalProperties": False} | skill["parameters"],
            {},
            description=skill["description"],
        )
        for skill in case["skills"]
    ]
    model = OpenAIModel({**os.environ, "SKILLWAY_MODEL_MODE": mode}, transport=transport)
    toolset = Toolset(signatures, SearchIndex(signatures, CACHE_DIRECTORY, "none").find_matches)
    try:
        decision = ToolSelector(model, toolset, get_case_date(case)).select_tool(
            format_request(case)
        )
    except SkillError as error:
        # An error scores as incorrect, even if the expected answer is to decline.
        return str(error), {}
    return decision.skill, decision.arguments


def is_correct_skill(expected: Case | None, choice: Choice) -> bool:
    return choice[0] == (expected and to_identifier(expected["skill"]))


def is_correct_call(expected: Case | None, choice: Choice) -> bool:
    if expected is None or not is_correct_skill(expected, choice):
        return is_correct_skill(expected, choice)
    actual, accepted = normalize_value(choice[1]), normalize_value(expected["arguments"])
    return accepted.keys() - expected["optional"] <= actual.keys() and all(
        value in accepted.get(name, ()) for name, value in actual.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["calling", "calling-zh"])
    parser.add_argument("approach", choices=["plain", "tools", "json"])
    parser.add_argument("--develop", type=int, metavar="N", help="show N cases outside the sample")
    parser.add_argument("--first", type=int, metavar="N", help="only the sample's first N cases")
    options = parser.parse_args()
    evaluation_cases, development_cases = split_cases(
        read_jsonl(f"{options.set}/requests.jsonl"), SAMPLE_SIZE
    )
    cases = (
        development_cases[: options.develop]
        if options.develop
        else evaluation_cases[: options.first]
    )

    transport = CachingTransport()
    call_scores, skill_scores, decline_scores = [], [], []
    for case in cases:
        expected = case["answer"]
        if options.approach == "plain":
            choice = choose_with_openai(case, transport)
        else:
            choice = choose_with_skillway(case, transport, options.approach)
        is_correct = is_correct_call(expected, choice)
        if expected is None:
            decline_scores.append(is_correct)
        else:
            call_scores.append(is_correct)
            skill_scores.append(is_correct_skill(expected, choice))
        print(case["id"], "correct" if is_correct else "incorrect", flush=True)
        if options.develop and not is_correct:
            print(f"  {case['request']}\n  actual   {choice}\n  expected {expected}")
    print(
        f"{options.set}, {options.approach}: "
        f"{sum(call_scores) + sum(decline_scores)}/{len(cases)} correct; "
        f"calls {sum(call_scores)}/{len(call_scores)} (skill alone {sum(skill_scores)}), "
        f"declines {sum(decline_scores)}/{len(decline_scores)}; {transport.format_cost(len(cases))}"
    )


if __name__ == "__main__":
    main()
