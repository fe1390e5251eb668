"""Warns about descriptions that do not tell a model when to use a skill and when to avoid it."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from skillway.authoring.signature import Signature
from skillway.language.findings import Finding
from skillway.registry.search.lexical import extract_terms

#: The IDF-weighted cosine similarity at which two descriptions overlap.
_MIN_SIMILARITY = 0.6
_USE_WHEN_PHRASE = re.compile(
    r"(?<!not )(?<!n't )\buse (this |it )?(when|for|to|if)\b|(?<!不)(适用于|用于)", re.I
)
_AVOID_WHEN_PHRASE = re.compile(
    r"\b(not for|not when|do not use|don't use|avoid|instead)\b|不适用|不要用|不用于", re.I
)


def check_descriptions(
    signatures: list[Signature],
    catalogue: list[Signature],
    get_location: Callable[[Signature], tuple[str, int]],
) -> list[Finding]:
    index = _SimilarityIndex(catalogue)
    return [
        Finding(*get_location(signature), 1, "warning", code, f"{signature.name} {message}")
        for signature in signatures
        for code, message in _iter_warnings(signature, index)
    ]


def _iter_warnings(signature: Signature, index: _SimilarityIndex) -> Iterator[tuple[str, str]]:
    text = signature.description
    if not text:
        yield "no-description", "has no description; say in a sentence what it does"
    if not (signature.use_when or _USE_WHEN_PHRASE.search(text)):
        yield "no-use-when", 'does not say when to use it; add "use_when"'
    if not (signature.avoid_when or _AVOID_WHEN_PHRASE.search(text)):
        yield "no-avoid-when", 'does not say when not to use it; add "avoid_when"'
    mentioned = set(re.findall(r"\w+", " ".join([text, *signature.avoid_when])))
    if similar := [name for name in index.find_similar(signature) if name not in mentioned][:3]:
        hint = f'say what sets it apart, and under "avoid_when" when to use {similar[0]}'
        yield "overlapping-description", f"is described much like {', '.join(similar)}; {hint}"


class _SimilarityIndex:
    def __init__(self, catalogue: list[Signature]) -> None:
        self._catalogue_size = len(catalogue)
        self._frequencies = Counter(term for item in catalogue for term in _extract_terms(item))
        self._postings: dict[str, list[tuple[str, float]]] = defaultdict(list)
        for signature in catalogue:
            for term, weight in self._vectorize(signature).items():
                self._postings[term].append((signature.name, weight))

    def _vectorize(self, signature: Signature) -> dict[str, float]:
        weights = {
            t: math.log(1 + (self._catalogue_size + 1) / (self._frequencies[t] or 1))
            for t in _extract_terms(signature)
        }
        norm = math.hypot(*weights.values())
        return {term: weight / norm for term, weight in weights.items()}

    def find_similar(self, signature: Signature) -> list[str]:
        """Return the names with a description similar to that of `signature`, closest first."""
        cosines: dict[str, float] = defaultdict(float)
        for term, weight in self._vectorize(signature).items():
            for name, other_weight in self._postings[term]:
                cosines[name] += weight * other_weight
        cosines.pop(signature.name, None)
        similar = (name for name, cosine in cosines.items() if cosine >= _MIN_SIMILARITY)
        return sorted(similar, key=lambda name: (-round(cosines[name], 6), name))


def _extract_terms(signature: Signature) -> set[str]:
    return set(extract_terms(" ".join([signature.description, *signature.use_when])))
