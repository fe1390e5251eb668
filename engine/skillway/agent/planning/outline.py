"""The first planning prompt: which skills to use, in which order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from skillway.agent.argument_schemas import build_object_schema
from skillway.agent.structured_output import StructuredOutputClient
from skillway.agent.toolset import Toolset
from skillway.authoring.signature import Signature
from skillway.common.coercion import compile_coercer
from skillway.common.schemas import Schema, inline_references
from skillway.models.model import Message, build_messages, minify_json
from skillway.registry.search.lexical import extract_terms
from skillway.registry.tools import get_tool_name

MAX_STEPS = 12
_MAX_LISTED_OUTPUTS = 6
_CLAUSE_END = re.compile(r"[,.;:]\s|\n|\b(?:and|then)\b|[，。；]|然后|并且?|再", re.IGNORECASE)
#: Offer `fallback` only if the goal matches this, or a small model sets one on every step.
_FAILURE_KEYWORDS = re.compile(
    r"\b(if|in case|otherwise|or else|fail\w*|fall\w* ?back|unavailable)\b"
    r"|如果|若|否则|失败|不可用|备用|改用",
    re.IGNORECASE,
)
_FALLBACK_PROMPT = (
    "If the request says what to do when a step fails, that is not a step: name its skill as "
    'the "fallback" of the step that may fail. Every other "fallback" is null.'
)

_INSTRUCTIONS = build_messages(
    "Split the request into steps, in its own words, and choose a skill for each. "
    "Most skills are not needed: stop when the request ends. If a skill needs a value that "
    "the request does not give, first use the skill that finds it. If the skills cannot do "
    "it, give no steps. Reply as JSON.",
    """Skills:
- renew_loan(loan_id) -> due: Extend a library loan.
- pay_fine(amount) -> receipt: Pay a fine.
- find_loan(title) -> loan_id, due: Look up a library loan.

Request: Renew my loan of Dune until May.""",
    '{"steps": [{"task": "my loan of Dune", "skill": "find_loan"}, '
    '{"task": "renew it until May", "skill": "renew_loan"}]}',
    """Skills:
- crop_photo(photo) -> photo: Crop a photo.
- post_photo(photo) -> link: Publish a photo.
- tag_faces(photo) -> names: Find people in a photo.
- take_photo() -> photo: Use the camera.
- list_albums() -> albums: List albums.

Request: Take a photo, make it square, and then post it with the caption Hello.""",
    '{"steps": [{"task": "take a photo", "skill": "take_photo"}, '
    '{"task": "make it square", "skill": "crop_photo"}, '
    '{"task": "post it with the caption Hello", "skill": "post_photo"}]}',
)


@dataclass(frozen=True)
class Task:
    """The model's description of one step, and the skills that it selected."""

    description: str
    skill: Signature
    fallback: Signature | None


def find_candidates(goal: str, toolset: Toolset) -> list[Signature]:
    """Search for `goal` and for each of its clauses, so that every clause gets candidates."""
    toolset.offer_matches(*dict.fromkeys([goal, *_split_clauses(goal)[: 2 * MAX_STEPS]]))
    return [tool for tool in toolset.get_offered() if tool.name in toolset.allowed]


def _split_clauses(goal: str) -> list[str]:
    return [clause for clause in _CLAUSE_END.split(goal) if len(clause.strip()) > 3]


def request_tasks(
    client: StructuredOutputClient, goal: str, candidates: Sequence[Signature]
) -> list[Task]:
    skills = {get_tool_name(signature): signature for signature in candidates}
    messages, schema = _build_prompt(goal, skills)
    steps = client.request_json(messages, schema, compile_coercer(schema))["steps"]
    parsed = (Task(s["task"], skills[s["skill"]], skills.get(s.get("fallback"))) for s in steps)
    # Deduplicate: a small model can loop, repeating its steps until `maxItems` is reached.
    tasks = list(dict.fromkeys(parsed))

    steps = [{"task": task.description, "skill": get_tool_name(task.skill)} for task in tasks]
    labelled = [(f"step {number}", task) for number, task in enumerate(tasks, 1)]
    grounded_count = _count_grounded_tasks(goal, tasks)
    ungrounded = {label: task.description for label, task in labelled[grounded_count:]}
    reply = {"role": "assistant", "content": minify_json({"steps": steps})}
    guesses = client.confirm_guesses([*messages, reply], ungrounded)
    return [task for label, task in labelled if label not in guesses]


def _build_prompt(goal: str, skills: dict[str, Signature]) -> tuple[list[Message], Schema]:
    listing = "\n".join(_describe_skill(*item) for item in skills.items())
    question = f"Skills:\n{listing}\n\nRequest: {goal}"
    skill = {"type": "string", "enum": list(skills)}
    step = build_object_schema(task={"type": "string"}, skill=skill)
    if _FAILURE_KEYWORDS.search(goal):
        question += f"\n\n{_FALLBACK_PROMPT}"
        step["properties"]["fallback"] = {"anyOf": [skill, {"type": "null"}]}
    schema = build_object_schema(steps={"type": "array", "items": step, "maxItems": MAX_STEPS})
    return [*_INSTRUCTIONS, {"role": "user", "content": question}], schema


def _count_grounded_tasks(goal: str, tasks: Sequence[Task]) -> int:
    """Return the number of `tasks` up to the last one that matches a new clause of `goal`.

    A small model continues past that point, inventing tasks for the remaining skills.
    """
    clause_terms = [set(extract_terms(clause)) for clause in _split_clauses(goal)]
    matched: set[int] = set()
    count = 0
    for number, task in enumerate(tasks, 1):
        task_terms = set(extract_terms(task.description))
        overlaps = [len(clause & task_terms) for clause in clause_terms]
        closest = {i for i, size in enumerate(overlaps) if size and size == max(overlaps)}
        if closest - matched:
            matched.add(min(closest - matched))
            count = number
    # A single matched clause gives no evidence of where the goal ends.
    return count if len(matched) > 1 else len(tasks)


def _describe_skill(name: str, signature: Signature) -> str:
    parameters = ", ".join(signature.input_schema.get("required", ()))
    outputs = list(inline_references(signature.output_schema).get("properties", ()))
    returns = ", ".join(outputs[:_MAX_LISTED_OUTPUTS]) or "result"
    summary = " ".join(signature.description.partition("\n\n")[0].split())
    return f"- {name}({parameters}) -> {returns}: {summary}"
