"""Word-to-PDF conversion with a real LibreOffice."""

import io
import os
import shutil
import subprocess
import threading
import zipfile
from contextlib import closing
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from skills.documents.pdf_builders import pypdfium2, typst
from support import wait_until

requires_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")

OPEN_XML = "http://schemas.openxmlformats.org"
RELATIONS = f"{OPEN_XML}/officeDocument/2006/relationships"
LINKED_IMAGE = (
    '<w:drawing><wp:inline><wp:extent cx="900000" cy="900000"/><wp:docPr id="1" name="logo"/>'
    f'<a:graphic><a:graphicData uri="{OPEN_XML}/drawingml/2006/picture"><pic:pic><pic:blipFill>'
    '<a:blip r:link="picture"/></pic:blipFill><pic:spPr><a:xfrm><a:ext cx="900000" cy="900000"/>'
    '</a:xfrm><a:prstGeom prst="rect"/></pic:spPr></pic:pic></a:graphicData></a:graphic>'
    "</wp:inline></w:drawing>"
)


def build_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_docx(text, image_url):
    def build_relationships(name, kind, target):
        return (
            f'<Relationships xmlns="{OPEN_XML}/package/2006/relationships">'
            f'<Relationship Id="{name}" Type="{RELATIONS}/{kind}" {target}/></Relationships>'
        )

    drawing = f"{OPEN_XML}/drawingml/2006"
    return build_zip(
        {
            "[Content_Types].xml": f'<Types xmlns="{OPEN_XML}/package/2006/content-types">'
            '<Override PartName="/word/document.xml" ContentType="application/vnd.'
            'openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>',
            "_rels/.rels": build_relationships(
                "main", "officeDocument", 'Target="word/document.xml"'
            ),
            "word/_rels/document.xml.rels": build_relationships(
                "picture", "image", f'Target="{image_url}" TargetMode="External"'
            ),
            "word/document.xml": f'<w:document xmlns:w="{OPEN_XML}/wordprocessingml/2006/main" '
            f'xmlns:r="{RELATIONS}" xmlns:wp="{drawing}/wordprocessingDrawing" '
            f'xmlns:a="{drawing}/main" xmlns:pic="{drawing}/picture"><w:body><w:p><w:r>'
            f"<w:t>{text}</w:t>{LINKED_IMAGE}</w:r></w:p></w:body></w:document>",
        }
    )


def read_first_page(result):
    """Return the text and the image count of the PDF's first page."""
    with closing(pypdfium2.PdfDocument(result.outputs["path"])) as document:
        page = document[0]
        images = list(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
        return page.get_textpage().get_text_range().strip(), len(images)


@pytest.fixture
def logo(tmp_path):
    path = tmp_path / "logo.png"
    path.write_bytes(typst.compile(b"#set page(width: 1cm, height: 1cm, fill: red)", format="png"))
    return path


@pytest.fixture
def logo_server(logo):
    """An HTTP server that serves the logo and records request lines in `requests`."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            self.server.requests.append(self.requestline)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=logo.parent)) as server:
        server.requests, server.logo_url = [], f"http://127.0.0.1:{server.server_port}/{logo.name}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@requires_libreoffice
def test_docx_converts_without_linked_file(run_on_file, logo, tmp_path):
    name, target = "-offer #2 (50%).docx", tmp_path / "offer.pdf"
    result = run_on_file(
        "document_to_pdf", build_docx("Café 42", logo.as_uri()), name, output_path=str(target)
    )
    assert result.outputs["path"] == str(target)
    assert read_first_page(result) == ("Café 42", 0)
    assert {path.name for path in tmp_path.iterdir()} == {name, target.name, logo.name}


@requires_libreoffice
def test_doc_conversion_makes_no_http_requests(run_on_file, logo_server, tmp_path):
    (tmp_path / "old.docx").write_bytes(build_docx("Minutes", logo_server.logo_url))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    save_command = ["soffice", profile, "--headless", "--convert-to", "doc", "old.docx"]
    subprocess.run(save_command, cwd=tmp_path, check=True, capture_output=True)
    assert logo_server.requests, "LibreOffice follows this link with its default settings"
    logo_server.requests.clear()
    result = run_on_file("document_to_pdf", (tmp_path / "old.doc").read_bytes(), "old.doc")
    assert read_first_page(result)[0] == "Minutes"
    assert logo_server.requests == []


@requires_libreoffice
def test_rtf_keeps_page_fields_and_drops_linked_image(run_on_file, logo):
    rtf = (
        r"{\rtf1 Page {\field{\*\fldinst {\b PAGE}}{\fldrslt 9}}"
        rf'{{\field{{\*\fldinst INCLUDEPICTURE "{logo.as_uri()}" \\d}}{{\fldrslt }}}}\par}}'
    )
    assert read_first_page(run_on_file("document_to_pdf", rtf.encode(), "saved as.doc")) == (
        "Page 1",
        0,
    )


@requires_libreoffice
@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (b"", "PARSE_FAILED", "is empty"),
        (b"\x00\x01 noise", "PARSE_FAILED", "is not a .docx"),
        (build_zip({"xl/workbook.xml": ""}), "PARSE_FAILED", "is not a .docx"),
        (build_docx("Hello", "logo.png")[:400], "PARSE_FAILED", "truncated"),
        (build_docx("<unclosed", "logo.png"), "PARSE_FAILED", "could not open"),
        (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "NEED_PASSWORD", "password"),
    ],
    ids=["empty", "noise", "workbook", "truncated", "invalid markup", "encrypted"],
)
def test_invalid_document_error_states_cause_and_preserves_output(
    run_on_file, tmp_path, content, code, cause
):
    target = tmp_path / "offer.pdf"
    target.write_text("previous content")
    error = run_on_file("document_to_pdf", content, "offer.docx", output_path=str(target)).error
    assert error["code"] == code
    assert cause in error["message"]
    assert target.read_text() == "previous content"


def test_timeout_kills_libreoffice_and_its_children(project, monkeypatch):
    pid_file = project.directory / "child"
    project.write("bin/soffice", f"#!/bin/sh\nsleep 600 &\necho $! > {pid_file}\nwait").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.directory / 'bin'}{os.pathsep}{os.environ['PATH']}")
    path = project.write("note.rtf", r"{\rtf1 Hello}")
    workflow = "steps:\n  pdf: {skill: document_to_pdf, with: {path: '%s'}, timeout: %s}"
    # On a slow machine, startup alone can exceed a short timeout.
    for seconds in (1, 4, 16):
        assert project.run(workflow % (path, seconds)).error["code"] == "TIMEOUT"
        if pid_file.exists():
            break
    command = ["ps", "-o", "stat=", "-p", pid_file.read_text().strip()]
    wait_until(lambda: subprocess.run(command, capture_output=True).stdout.strip()[:1] in b"Z")


def test_missing_libreoffice_error_has_install_command(project, monkeypatch):
    if Path("/Applications/LibreOffice.app").exists():
        pytest.skip("LibreOffice is found there without PATH")
    monkeypatch.setenv("PATH", "")
    path = project.write("note.rtf", r"{\rtf1 Hello}")
    error = project.run("document_to_pdf", {"path": str(path)}).error
    assert error["code"] == "NOT_CONFIGURED"
    assert "apt install libreoffice-writer-nogui" in error["message"]
