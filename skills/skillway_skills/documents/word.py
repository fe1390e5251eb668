"""A skill that converts a word processor document to PDF."""

from pathlib import Path

from pydantic import BaseModel

from skillway import Context, InputPath, OutputPath, SkillError, skill
from skillway_skills.documents._libreoffice import convert_to_pdf, find_libreoffice


class ConvertedDocument(BaseModel):
    path: Path


def _is_complete_pdf(result: ConvertedDocument) -> bool:
    with result.path.open("rb") as file:
        file.seek(max(result.path.stat().st_size - 32, 0))
        return b"%%EOF" in file.read()


@skill(
    effect="idempotent",
    domain="documents",
    weight="heavy",
    timeout="5m",
    isolation="process",
    errors=["FILE_NOT_FOUND", "PARSE_FAILED", "NEED_PASSWORD", "NOT_CONFIGURED", "TOO_LARGE"],
    expect=_is_complete_pdf,
    preflight=find_libreoffice,
    use_when=["someone wants a Word, OpenDocument or RTF document saved or converted as a PDF"],
    avoid_when=["they want a table or figures printed as a PDF; use pdf_report"],
    examples=["Convert proposal.docx to PDF", "把这个Word文档转成PDF"],
)
def document_to_pdf(
    path: InputPath, ctx: Context, output_path: OutputPath | None = None
) -> ConvertedDocument:
    """Convert a Word document to a PDF, with LibreOffice.

    Macros do not run, and pictures or text that the document only links to are left out.

    Args:
        path: The .docx, .doc, .odt or .rtf file.
        output_path: The .pdf file to write or replace. Without it, the file is kept with the run.
    """
    output_path = output_path or ctx.artifact(f"{path.stem}.pdf")
    if output_path.suffix.lower() != ".pdf":
        raise SkillError("INVALID_PARAMS", "output_path must end in .pdf")
    convert_to_pdf(path, output_path, ctx.workdir)
    return ConvertedDocument(path=output_path)
