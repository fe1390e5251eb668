"""Text classification by pattern: numbers, captions, notes, list markers and sentences."""

import re
from collections.abc import Iterable

_CJK_RANGES = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef"
_CJK_PATTERN = re.compile(f"[{_CJK_RANGES}]")
_NUMERIC_PATTERN = re.compile(
    r"[^\w]*\d[\d\W]*(?:[a-zA-Z]{1,2}\W*)?|[-–—−.*†‡#…]{1,3}|(?i:\(?n[./]?a\.?\)?)"
)
_PERIOD_PATTERN = re.compile(
    r"(?:19|20)\d\d(?:\s?[-–/]\s?\d{2,4})?(?: ?[^\W_]|\*+)?|\d\d?[./]\d\d?[./]\d+"
)
_AMOUNT_PATTERN = re.compile(r"\W{0,2}\d{1,3}(?:,\d{3})+(?:\.\d\d)?\)?")
_CAPTION_PATTERN = re.compile(
    r"(?i:table|tableau|tabelle|tabla|exhibit|figure|fig\.|chart)\s+[A-Z]{0,3}[-.]?[\dIVX]+\b"
    r"|[附续]?[表图]\s*\d"
)
_NOTE_PATTERN = re.compile(r"(?i:notes?|sources?)\s*[:.]|(?:注|说明|资料来源|数据来源)\s*\d?[:：]")
_BULLET_PATTERN = re.compile(r"[•◦▪■□●○‣·►➢✓§\ue000-\uf8ff]")
_LIST_MARKER_PATTERN = re.compile(
    r"[-–—*†‡o]|[(\[]?(?:\d{1,2}(?:\.\d+)*|[a-zA-Z]|[ivx]+)[.)\]]?|\[\S+\]"
)


def is_numeric(text: str) -> bool:
    """Return whether `text` is a number, amount, date or missing-value placeholder."""
    return bool(_NUMERIC_PATTERN.fullmatch(text))


def is_value(text: str) -> bool:
    """Return whether `text` is numeric but not a year or date, which are often column names."""
    return is_numeric(text) and not _PERIOD_PATTERN.fullmatch(text)


def is_caption(text: str) -> bool:
    return bool(_CAPTION_PATTERN.match(text))


def is_note(text: str) -> bool:
    return bool(_NOTE_PATTERN.match(text))


def is_bullet(text: str) -> bool:
    return bool(_BULLET_PATTERN.fullmatch(text))


def is_list_marker(text: str) -> bool:
    """Return whether `text` can be the marker of a list item, heading or footnote."""
    return bool(_LIST_MARKER_PATTERN.fullmatch(text))


def is_cjk(character: str) -> bool:
    """Return whether `character` is a single character of a script written without spaces."""
    return bool(_CJK_PATTERN.fullmatch(character))


def is_sentence(text: str) -> bool:
    """Return whether `text` is long enough to be a line of prose."""
    return text.count(" ") + len(_CJK_PATTERN.findall(text)) / 3 >= 4 and len(text) > 14


def join_wrapped_lines(lines: Iterable[str]) -> str:
    """Join the wrapped `lines` of one cell."""
    joined = ""
    for line in filter(None, lines):
        omit_space = not joined or is_cjk(joined[-1]) or is_cjk(line[0])
        is_split_token = re.search(r"\w-$", joined[-2:]) or _AMOUNT_PATTERN.fullmatch(joined + line)
        joined += line if omit_space or is_split_token else f" {line}"
    return joined
