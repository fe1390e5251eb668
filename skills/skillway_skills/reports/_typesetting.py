"""Typst template rendering. Data is passed as JSON, so user text is never parsed as markup."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import typst

from skillway import Context

_FONT_DIRECTORY = Path(str(files("weblate_fonts"))) / "static" / "weblate_fonts"
#: In order of preference. System fonts are excluded, so output is identical on every machine.
_FONTS = {
    "Source Sans 3": "source-sans/ttf/SourceSans3-Regular.ttf",
    "Kurinto Sans SC": "kurinto/ttf/KurintoSansSC-Rg.ttf",
    "Kurinto Sans": "kurinto/ttf/KurintoSans-Rg.ttf",
    "Kurinto Sans KR": "kurinto/ttf/KurintoSansKR-Rg.ttf",
    "Kurinto Sans JP": "kurinto/ttf/KurintoSansJP-Rg.ttf",
    "Kurinto Sans TC": "kurinto/ttf/KurintoSansTC-Rg.ttf",
}
_BASIC_CHARACTERS = frozenset(map(chr, range(0x20, 0x7F))) | set("\n\t\r–—…·\u200b")
_PIXELS_PER_INCH = 200
_MAX_LISTED_CODE_POINTS = 5
#: PDF tags help screen readers, but would make a long table too large to email.
_MAX_TAGGED_BYTES = 30_000


def render_template(
    template: str,
    data: Mapping[str, Any],
    output_format: Literal["pdf", "png", "svg"],
    ctx: Context,
    images: Mapping[str, bytes] | None = None,
) -> bytes:
    """Render `template`, a file in this package, with `data`."""
    missing = _find_unprintable(_collect_characters(data))
    data = _translate_strings(
        data,
        {ord("\t"): " "}
        | {ord(character): f"[{_format_code_point(character)}]" for character in missing},
    )
    if missing:
        code_points = [_format_code_point(character) for character in sorted(missing)]
        summary = ", ".join(code_points[:_MAX_LISTED_CODE_POINTS]) + (
            " and more" if code_points[_MAX_LISTED_CODE_POINTS:] else ""
        )
        ctx.degrade(
            "high", f"No font has {summary}, so such characters are printed as their codes."
        )
    sources = {
        "main.typ": Path(__file__).with_name(template).read_bytes(),
        "data.json": json.dumps({"fonts": list(_FONTS), **data}, ensure_ascii=False).encode(),
        **(images or {}),
    }
    # Typst cannot read outside the directory of its main file, even through links in an SVG.
    for name, content in sources.items():
        (ctx.workdir / name).write_bytes(content)
    main_path = str(ctx.workdir / "main.typ")
    is_tagged = len(sources["data.json"]) <= _MAX_TAGGED_BYTES
    document = typst.compile(
        main_path,
        format=output_format,
        font_paths=_load_fonts(),
        ppi=_PIXELS_PER_INCH,
        pdf_tags=is_tagged,
    )
    assert isinstance(document, bytes)
    return document


@cache
def _load_fonts() -> typst.Fonts:
    directories = sorted({str((_FONT_DIRECTORY / file).parent) for file in _FONTS.values()})
    return typst.Fonts(
        include_system_fonts=False, include_embedded_fonts=False, font_paths=directories
    )


@cache
def _load_code_points(file: str) -> frozenset[int]:
    from fontTools.ttLib import TTFont

    with TTFont(_FONT_DIRECTORY / file, lazy=True) as font:
        # Generating tens of thousands of glyph names is slow, and they are not needed.
        font.setGlyphOrder([""] * font["maxp"].numGlyphs)
        return frozenset(font.getBestCmap())


def _collect_characters(value: Any) -> set[str]:
    if isinstance(value, str):
        return set(value)
    children = value.values() if isinstance(value, Mapping) else value
    return (
        set().union(*map(_collect_characters, children))
        if isinstance(value, Mapping | list)
        else set()
    )


def _find_unprintable(characters: set[str]) -> set[str]:
    """Return the `characters` that Typst would silently render as missing-glyph boxes."""
    uncovered = {
        character for character in characters - _BASIC_CHARACTERS if not _is_invisible(character)
    }
    # A font can have glyphs for control and private-use code points, but not the intended ones.
    controls = {
        character
        for character in uncovered
        if unicodedata.category(character) in ("Cc", "Cs", "Co")
    }
    uncovered -= controls
    for file in _FONTS.values():
        uncovered = {
            character for character in uncovered if ord(character) not in _load_code_points(file)
        }
    return uncovered | controls


def _is_invisible(character: str) -> bool:
    name = unicodedata.name(character, "")
    return unicodedata.category(character) == "Cf" or name.startswith("VARIATION SELECTOR")


def _format_code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def _translate_strings(value: Any, table: dict[int, str]) -> Any:
    if isinstance(value, str):
        return value.translate(table)
    if isinstance(value, Mapping):
        return {key: _translate_strings(item, table) for key, item in value.items()}
    return [_translate_strings(item, table) for item in value] if isinstance(value, list) else value
