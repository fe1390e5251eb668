"""Reading and writing text files."""

from pathlib import Path

from pydantic import BaseModel

from skillway import Context, InputPath, OutputPath, SkillError, decode_text, skill

MAX_BYTES = 50_000_000


class ReadResult(BaseModel):
    text: str


class WriteResult(BaseModel):
    path: Path


@skill(
    effect="read",
    domain="files",
    errors=["FILE_NOT_FOUND", "PARSE_FAILED", "TOO_LARGE"],
    use_when=["someone wants the content of a text, Markdown, log or settings file"],
    avoid_when=["the file holds a table; use table_read", "it is a PDF; use pdf_text"],
    examples=["What does notes.txt say?", "Show me the content of README.md"],
)
def file_read(path: InputPath, encoding: str | None = None) -> ReadResult:
    """Read a text file. Every kind of line ending arrives as a line feed.

    Args:
        path: The file, of at most 50 MB.
        encoding: Its encoding, such as utf-16 or cp1252. Found if not given.
    """
    if not path.is_file():
        raise SkillError("INVALID_PARAMS", f"{path} is not a file; use file_list")
    if path.stat().st_size > MAX_BYTES:
        raise SkillError(
            "TOO_LARGE", f"{path.name} has more than {MAX_BYTES:,} bytes; pass its path on instead"
        )
    hint = 'give its "encoding", or use table_read for a workbook and pdf_text for a PDF'
    try:
        text = decode_text(path.read_bytes(), encoding)
    except SkillError as error:
        if error.code != "PARSE_FAILED":
            raise
        raise SkillError(error.code, f"{path.name}: {error.message}, {hint}") from None
    if "\0" in text:
        raise SkillError("PARSE_FAILED", f"{path.name} contains NUL characters; {hint}")
    return ReadResult(text=text.replace("\r\n", "\n").replace("\r", "\n"))


@skill(
    effect="idempotent",
    domain="files",
    expect=lambda result: result.path.is_file(),
    use_when=["someone wants a piece of text saved as a file"],
    avoid_when=["it is a table; use table_write", "it should be a PDF; use pdf_report"],
    examples=["Save this summary as summary.md", "Write the answer to a text file"],
)
def file_write(text: str, ctx: Context, path: OutputPath | None = None) -> WriteResult:
    """Save text as a UTF-8 file, exactly as given. Missing folders are made.

    Args:
        text: The whole content.
        path: The file to write or replace. Without it, the file is kept with the run.
    """
    path = path or ctx.artifact("text.txt")
    if path.exists() and not path.is_file():
        raise SkillError("INVALID_PARAMS", f'{path} is not a file; give a name like "notes.txt"')
    path.write_text(text, encoding="utf-8", newline="")
    return WriteResult(path=path)
