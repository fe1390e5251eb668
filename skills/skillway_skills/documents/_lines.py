"""Grouping of words into phrases, which are candidate cells, and of phrases into lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from statistics import median

from skillway_skills.documents._page import RulingLine, TextBox, group_consecutive
from skillway_skills.documents._text_patterns import (
    is_bullet,
    is_cjk,
    is_numeric,
    join_wrapped_lines,
)

# Gap widths as fractions of the font size. A monospace space is 0.6.
_MIN_SPACE, _NORMAL_SPACE, _MAX_SPACE = 0.12, 0.4, 0.75
_MAX_FONT_SIZE = 40
_DOT_LEADER_PATTERN = re.compile(r"(?: ?[.·]){4,} ?|…{2,}\.*|(?<=[^\W\d])(?: ?\.){2,}$")
_SPACED_NUMBER_PATTERN = re.compile(r"\W?\d{1,3} \d{3}(?:[.,]\d+)?|\S+ \(\S+")
_CURRENCY_SYMBOLS = frozenset("$€£¥￥")


class Line:
    """Phrases at the same y coordinate, from left to right."""

    def __init__(self, phrases: list[TextBox]) -> None:
        self.phrases = phrases
        self.left, self.right = phrases[0].left, max(phrase.right for phrase in phrases)
        self.center_x = (self.left + self.right) / 2
        self.top = median(phrase.top for phrase in phrases)
        self.bottom = median(phrase.bottom for phrase in phrases)
        self.center_y, self.size = (self.top + self.bottom) / 2, self.bottom - self.top
        self.text = " ".join(phrase.text for phrase in phrases)

    def get_gap_to(self, lower: Line) -> float:
        """Return the vertical gap to `lower`, in line heights."""
        return (lower.top - self.bottom) / min(self.size, lower.size)


def flatten_phrases(lines: Iterable[Line]) -> list[TextBox]:
    return [phrase for line in lines for phrase in line.phrases]


def group_lines(phrases: Iterable[TextBox]) -> list[Line]:
    return [Line(group) for group in _group_by_y(phrases)]


def group_phrases(words: Sequence[TextBox], verticals: Sequence[RulingLine]) -> list[TextBox]:
    """Join `words` across spaces, but not across rules or wider gaps, and remove dot leaders."""
    chains: list[list[TextBox]] = []
    # The rightmost chain so far at each y. Only that chain can be extended by the next word.
    chain_by_y: dict[int, list[TextBox]] = {}
    get_rule_xs = cache(lambda y: [rule.position for rule in verticals if rule.covers(y)])
    for word in sorted(
        (word for word in words if not word.quarter_turns), key=lambda word: word.left
    ):
        y, tolerance = round(word.center_y), int(min(word.size, _MAX_FONT_SIZE) * 0.7)
        nearby = (
            chain_by_y[other_y]
            for other_y in range(y - tolerance, y + tolerance + 1)
            if other_y in chain_by_y
        )
        chain = next(
            (
                candidate
                for candidate in nearby
                if _continues_phrase(candidate, word, get_rule_xs(y))
            ),
            [],
        )
        if not chain:
            chains.append(chain)
        chain.append(word)
        chain_by_y[y] = chain
    word_groups = [word_group for chain in chains for word_group in _split_at_wide_gaps(chain)]
    phrases = [
        phrase
        for word_group in word_groups
        for phrase in _remove_dot_leaders(_merge_words(word_group))
    ]
    return phrases + [word for word in words if word.quarter_turns]


def split_phrase(phrase: TextBox) -> list[TextBox]:
    """Split `phrase` at gaps wider than a space, which can separate closely spaced columns."""

    def is_normal_gap(run: list[TextBox], word: TextBox) -> bool:
        return word.left - run[-1].right < _NORMAL_SPACE * word.size or _is_monospace_gap(
            run[-1], word
        )

    return [_merge_words(run) for run in group_consecutive(phrase.words or [phrase], is_normal_gap)]


def join_cell_text(phrases: Sequence[TextBox]) -> str:
    """Return the text of a cell that contains `phrases`."""
    if len(phrases) == 1:
        return phrases[0].text
    if phrases and all(phrase.quarter_turns for phrase in phrases):
        direction = 1 if phrases[0].quarter_turns == 1 else -1
        rotated = sorted(
            phrases,
            key=lambda phrase: (-direction * round(phrase.center_x), direction * phrase.center_y),
        )
        return join_wrapped_lines(phrase.text for phrase in rotated)
    return join_wrapped_lines(phrase.text for group in _group_by_y(phrases) for phrase in group)


def _group_by_y(texts: Iterable[TextBox]) -> list[list[TextBox]]:
    groups: list[list[TextBox]] = []
    largest = None
    for text in sorted(texts, key=lambda text: text.center_y):
        if largest and _is_same_line(largest, text):
            groups[-1].append(text)
            largest = text if text.size > 1.15 * largest.size else largest
        else:
            groups.append([text])
            largest = text
    return [sorted(group, key=lambda text: text.left) for group in groups]


def _is_same_line(first: TextBox, second: TextBox) -> bool:
    small, large = sorted((first.size, second.size))
    # Superscripts and subscripts are smaller than the rest of their line.
    tolerance = min(0.55 * large, small) if small < 0.85 * large else 0.4 * small
    return abs(first.center_y - second.center_y) < tolerance


def _continues_phrase(run: list[TextBox], word: TextBox, rule_xs: list[float]) -> bool:
    previous = run[-1]
    gap = (word.left - previous.right) / max(previous.size, word.size)
    if not _is_same_line(previous, word) or gap < -1:
        return False
    if gap > _MIN_SPACE and any(previous.right - 1 < x < word.left + 1 for x in rule_xs):
        return False
    if len(run) == 1 and (is_bullet(previous.text) and gap < 3 and not is_numeric(word.text)):
        return True
    if previous.text in _CURRENCY_SYMBOLS and len(run) == 1:
        return is_numeric(word.text) or gap < _MAX_SPACE
    if gap > _NORMAL_SPACE and _is_bare_number(previous.text) and _is_bare_number(word.text):
        return _is_monospace_gap(previous, word) and bool(
            _SPACED_NUMBER_PATTERN.fullmatch(f"{previous.text} {word.text}")
        )
    return gap < _MAX_SPACE and not (word.text in _CURRENCY_SYMBOLS and gap > _NORMAL_SPACE)


def _split_at_wide_gaps(chain: list[TextBox]) -> list[list[TextBox]]:
    """Split `chain` at gaps twice its smallest space. Justification widens all spaces equally."""
    gaps = [word.left - previous.right for previous, word in pairwise(chain)]
    space = min((gap for gap in gaps if gap > _MIN_SPACE * chain[0].size), default=0)

    def continues_group(run: list[TextBox], word: TextBox) -> bool:
        previous = run[-1]
        is_near = word.left - previous.right < max(2 * space, 0.5 * word.size)
        return is_near or not previous.text[-1].isalnum() or is_cjk(previous.text[-1])

    return group_consecutive(chain, continues_group)


def _is_monospace_gap(previous: TextBox, word: TextBox) -> bool:
    """Return whether `previous` and `word` are separated by one monospace space."""
    gap = word.left - previous.right
    return all(abs(gap - text.width / len(text.text)) < 0.05 for text in (previous, word))


def _is_bare_number(text: str) -> bool:
    return is_numeric(text) and text.rstrip("%)")[-1:].isdigit()


def _merge_words(words: list[TextBox]) -> TextBox:
    if len(words) == 1:
        return words[0]
    text = words[0].text
    for previous, word in pairwise(words):
        # A footnote marker must not be appended as a digit to the adjacent number.
        is_footnote_marker = (
            text[-1].isdigit() and word.text[0].isdigit() and abs(previous.size - word.size) > 1
        )
        is_adjacent = word.left - previous.right < _MIN_SPACE * word.size and not is_footnote_marker
        omit_space = is_adjacent or (is_cjk(text[-1]) and is_cjk(word.text[0]))
        text += word.text if omit_space else f" {word.text}"
    widest_word = max(words, key=lambda word: word.width)
    right = max(word.right for word in words)
    return TextBox(text, words[0].left, widest_word.top, right, widest_word.bottom, words=words)


def _remove_dot_leaders(phrase: TextBox) -> list[TextBox]:
    """Split `phrase` at a dot leader, estimating the width of each side from its length."""
    segments = _DOT_LEADER_PATTERN.split(phrase.text)
    if len(segments) == 1:
        return [phrase]
    label, rest = segments[0].strip(), " ".join(segments[1:]).strip()
    character_width = min(phrase.size / 2, phrase.width / (len(label) + len(rest) + 2))
    sides = [(label, phrase.left), (rest, phrase.right - character_width * len(rest))]
    return [
        TextBox(text, left, phrase.top, left + character_width * len(text), phrase.bottom)
        for text, left in sides
        if text
    ]
