"""Table file readers. Each format's libraries are imported on first use."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from skillway import SkillError
from skillway_skills.tables._formats.limits import check_file_size

if TYPE_CHECKING:
    import pandas as pd

# Exports are often misnamed (a workbook as .csv, TSV as .xls), so magic bytes decide.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_SIGNATURE = b"PAR1\x15"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_UNSUPPORTED_SIGNATURES = {
    b"%PDF-": "is a PDF; use pdf_tables",
    b"\x1f\x8b": "is compressed; decompress it first",
    b"SQLite format 3": "is a SQLite database; use sql_query",
    b"\x89PNG": "is an image",
    b"\xff\xd8\xff": "is an image",
    **dict.fromkeys(
        (b"<?xml", b"<!DOCTYPE", b"<!doctype", b"<html", b"<HTML", b"<table"),
        "is a web page or XML; open it in a spreadsheet program and save it as .xlsx or .csv",
    ),
}


def read_table_file(
    file: Path,
    sheet: str | int | None,
    header_row: int | None,
    separator: str | None,
    encoding: str | None,
) -> pd.DataFrame:
    """Implement `skillway.read_table`, as the target of the `skillway.tables` entry point."""
    try:
        magic_bytes = _read_signature(file)
        if magic_bytes.startswith(_WORKBOOK_SIGNATURES):
            from skillway_skills.tables._formats.workbook import read_workbook

            table = read_workbook(file, sheet, header_row)
        elif magic_bytes.startswith(_PARQUET_SIGNATURE) or file.suffix.lower() == ".parquet":
            from skillway_skills.tables._formats.parquet import read_parquet

            table = read_parquet(file)
        elif file.suffix.lower() in _JSON_SUFFIXES:
            from skillway_skills.tables._formats.json_rows import read_json

            table = read_json(file, encoding)
        else:
            from skillway_skills.tables._formats.delimited import read_delimited

            table = read_delimited(file, header_row, separator, encoding)
    except SkillError as error:
        raise SkillError(error.code, f"{file.name}: {error.message}") from None
    return table


def _read_signature(file: Path) -> bytes:
    if not file.is_file():
        message = "the path is a directory, not a file" if file.is_dir() else "no such file"
        raise SkillError("FILE_NOT_FOUND", f"{message} ({file})")
    check_file_size(file.stat().st_size)
    try:
        with file.open("rb") as stream:
            magic_bytes = stream.read(16)
    except PermissionError:
        raise SkillError("PERMISSION_DENIED", "no permission to read the file") from None
    if not magic_bytes:
        raise SkillError("PARSE_FAILED", "the file is empty; export it again")
    for signature, message in _UNSUPPORTED_SIGNATURES.items():
        if magic_bytes.startswith(signature):
            raise SkillError("PARSE_FAILED", f"the file {message}")
    return magic_bytes
