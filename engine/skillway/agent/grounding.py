"""Checking whether a model's skill selection and arguments are grounded in its context.

Small models rarely decline, and fill in every field. These checks never override the model:
an ungrounded choice is referred to the user, or back to the model.
"""

from __future__ import annotations

import re
from datetime import date
from typing import Any

from skillway.agent.argument_schemas import FieldValue, describe_fields, iter_field_values
from skillway.authoring.signature import Signature
from skillway.common.schemas import (
    Schema,
    find_alternative,
    get_alternatives,
    get_guard,
    inline_references,
)
from skillway.common.values import JsonObject
from skillway.models.model import minify_json
from skillway.registry.search.index import get_search_texts
from skillway.registry.search.lexical import extract_terms, is_same_script

#: The minimum term overlap of a request and a skill. The skill's search texts count twice.
_MIN_OVERLAP = 2
#: Each of these term counts adds one to the minimum, since a long request overlaps by chance.
_LENGTH_THRESHOLDS = (15, 30, 45)
#: Terms that occur in requests for any skill.
_GENERIC_TERMS = frozenset(extract_terms("find get give show tell want need like help use all"))

RELATIVE_TIME = re.compile(
    r"\b(today|tonight|tomorrow|yesterday|ago|(this|last|next) (\w*day|week|month|quarter|year))"
    r"|[今明昨去][天日年]|[本上下]个?[周月季]",
    re.IGNORECASE,
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_CODE = re.compile(r"[A-Z]{1,5}|[a-z]{2}(-[A-Z]{2})?")
#: A string with more terms is composed text rather than a name.
_MAX_NAME_TERMS = 4
_NUMERAL = re.compile(
    r"\d+(?:\.\d+)?|\b(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million|half|dozen"
    r"|single|couple|pair|once|twice|first|second|third|noon|midnight)\b"
    r"|[零二两三四五六七八九十百千万半]|一(?![下些个份])",
    re.IGNORECASE,
)


def format_date_prompt(today: date) -> str:
    return f"Today is {today:%A, %Y-%m-%d}."


def _find_numerals(text: str) -> set[str]:
    return set(_NUMERAL.findall(text))


class GroundingChecker:
    """`context` is all the text sent to the model, and `request` the part being answered."""

    def __init__(self, context: str, request: str = "") -> None:
        self._context, self._request = context, request
        self._terms = set(extract_terms(context))
        term_count = len(set(extract_terms(request)))
        self._min_overlap = _MIN_OVERLAP + sum(term_count >= n for n in _LENGTH_THRESHOLDS)

    def _count_overlap(self, *texts: str) -> int:
        return len(self._terms.intersection(extract_terms(" ".join(texts))))

    def score_overlap(self, signature: Signature) -> int:
        return self._count_overlap(*get_search_texts(signature))

    def is_relevant(self, signature: Signature) -> bool:
        """False if `signature` is in the request's script but shares too few terms with it."""
        parameters = describe_fields(inline_references(signature.input_schema))
        overlap = sum(
            len(self._terms.intersection(extract_terms(" ".join(texts))) - _GENERIC_TERMS)
            for texts in (get_search_texts(signature), [*get_search_texts(signature), *parameters])
        )
        return overlap >= self._min_overlap or self._is_other_script(signature.description)

    def find_unused_numbers(self, values: JsonObject) -> set[str]:
        """Return the request's numbers, mostly ids and amounts, that are absent from `values`."""
        unused = _find_numerals(self._request) - _find_numerals(minify_json(values))
        return {numeral for numeral in unused if numeral[0].isdigit()}

    def find_ungrounded(self, values: JsonObject, schema: Schema, today: date) -> list[FieldValue]:
        """Return the fields of `values` that cannot be traced to the context."""
        # A number or a date may be computed, but only from an unused number or a relative time.
        is_relative = bool(RELATIVE_TIME.search(self._context))
        unused = _find_numerals(self._context) - _find_numerals(minify_json(values))
        may_compute = is_relative or bool(unused)
        today_is_unmentioned = not is_relative and str(today) not in self._context
        return [
            field
            for field in iter_field_values(values, schema)
            if (today_is_unmentioned and str(today) in str(field.value))
            or not self._is_grounded(field, field.schema, field.value, may_compute)
        ]

    def _is_grounded(
        self, field: FieldValue, schema: Schema, value: Any, may_compute: bool
    ) -> bool:
        if isinstance(value, list | dict):
            items = find_alternative(schema, "array").get("items") or {}
            children = value.values() if isinstance(value, dict) else value
            return any(self._is_grounded(field, items, child, may_compute) for child in children)
        if isinstance(value, bool):
            label = f"{field.path[-1]} {schema.get('description', '')}"
            is_mentioned = self._count_overlap(label) > 0
            return not field.is_optional or is_mentioned or self._is_other_script(label)
        text = str(value).removesuffix(".0")
        is_enum = any("enum" in choice for choice in get_alternatives(schema))
        if is_enum and (not field.is_optional or self._is_other_script(text) or text.isdigit()):
            return True
        if re.search(rf"(?<![a-z\d]){re.escape(text.casefold())}(?!\d)", self._context.casefold()):
            return True
        if not isinstance(value, str):
            return may_compute or not field.is_optional
        if not any(map(str.isalpha, text)) or _DATE.match(text):
            return may_compute or any(numeral in self._context for numeral in _find_numerals(text))
        if not field.is_optional:
            return self._count_overlap(text) > 0 or self._may_be_derived(field, text)
        minimum = 1 if is_enum else len(set(extract_terms(text))) / 2
        return self._count_overlap(str(field.path[-1])) > 0 or self._count_overlap(text) >= minimum

    def _may_be_derived(self, field: FieldValue, text: str) -> bool:
        """Whether `text` can be derived from the context without sharing a term with it.

        This applies to codes, composed text and translations.
        """
        if _CODE.fullmatch(text) or get_guard(field.schema) == "sql":
            return True
        if text in field.schema.get("description", ""):
            return False
        return len(extract_terms(text)) > _MAX_NAME_TERMS or self._is_other_script(text)

    def _is_other_script(self, text: str) -> bool:
        return not is_same_script(self._context, text)
