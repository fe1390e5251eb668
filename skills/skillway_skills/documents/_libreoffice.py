"""Conversion with LibreOffice, in a temporary profile that disables macros and external links."""

from __future__ import annotations

import io
import os
import re
import shutil
import socket
import subprocess
import zipfile
from pathlib import Path

from skillway import SkillError

MAX_BYTES = 200 * 2**20
MAX_UNPACKED_BYTES = 2**30
_EXECUTABLES = ("soffice", "libreoffice", "/Applications/LibreOffice.app/Contents/MacOS/soffice")
_SCRIPTING = "Office.Common/Security/Scripting"
_NETWORK = "Inet/Settings"
_SETTINGS = (
    (_SCRIPTING, "DisableMacrosExecution", "true"),
    (_SCRIPTING, "MacroSecurityLevel", "3"),
    (_SCRIPTING, "DisableActiveContent", "true"),
    (_SCRIPTING, "BlockUntrustedRefererLinks", "true"),
    # In Writer's settings, 2 is "never".
    ("Office.Writer/Content/Update", "Link", "2"),
    # 2 is "manual proxy configuration".
    (_NETWORK, "ooInetProxyType", "2"),
)
_COMPOUND_FILE_MAGIC = b"\xd0\xcf\x11\xe0"
# In RTF, LibreOffice follows a field's link to a local image regardless of its settings, so the
# instruction of every field except these is hidden and the field's cached result is rendered.
_UNSAFE_RTF_FIELD_PATTERN = re.compile(
    rb"(?:\\\*\s*)?\\fldinst(?![\s{]*(?:\\(?!u\d|u-|bin)[a-z]+-?\d*[\s{]*){0,40}+"
    rb"(?:PAGE|NUMPAGES|HYPERLINK|TOC|SYMBOL|FORM))"
)


def convert_to_pdf(source: Path, target: Path, workdir: Path) -> None:
    """Convert `source` to `target`. LibreOffice writes all other files to `workdir`."""
    executable = find_libreoffice()
    if not source.is_file():
        raise SkillError("INVALID_PARAMS", f"{source.name} is not a file; give one document")
    if source.stat().st_size > MAX_BYTES:
        raise _build_size_error(source.name, MAX_BYTES)
    content = source.read_bytes()
    suffix, import_filter = _detect_format(content, source.name)
    if suffix == ".rtf":
        content = _UNSAFE_RTF_FIELD_PATTERN.sub(rb"\\*\\hiddenfield", content)
    # A copy keeps the lock file out of the user's directory and has the detected format's suffix.
    input_copy = workdir / "input" / f"{source.stem}{suffix}"
    input_copy.parent.mkdir()
    input_copy.write_bytes(content)
    # LibreOffice requests a .doc file's linked images regardless of its settings, so its proxy is
    # set to a port that is bound but not listening.
    with socket.socket() as proxy_socket:
        proxy_socket.bind(("127.0.0.1", 0))
        profile = _write_profile(workdir / "profile", *proxy_socket.getsockname())
        command = [executable, f"-env:UserInstallation={profile.as_uri()}", "--headless"]
        command += [f"--infilter={import_filter}", "--convert-to", "pdf:writer_pdf_Export"]
        completed = subprocess.run(
            [*command, "--outdir", str(workdir), input_copy.as_uri()],
            env=os.environ | {"TMPDIR": str(workdir)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    # LibreOffice exits with 0 even when it could not load the document.
    pdf_path = workdir / f"{source.stem}.pdf"
    if completed.returncode or not pdf_path.is_file():
        raise SkillError(
            "PARSE_FAILED",
            f"LibreOffice could not open {source.name}; if it is damaged or has a password, save "
            "a new copy without one (LibreOffice's Writer component must be installed)",
        )
    shutil.move(pdf_path, target)


def find_libreoffice() -> str:
    for executable in filter(None, map(shutil.which, _EXECUTABLES)):
        return executable
    raise SkillError(
        "NOT_CONFIGURED",
        "document_to_pdf needs LibreOffice; run: apt install libreoffice-writer-nogui, or on "
        "macOS: brew install --cask libreoffice",
    )


def _detect_format(content: bytes, name: str) -> tuple[str, str]:
    """Return the suffix and import filter. LibreOffice would load unknown bytes as plain text."""
    if content.startswith(b"{\\rtf"):
        return ".rtf", "Rich Text Format"
    if content.startswith(b"PK"):
        return _detect_zip_format(content, name)
    if content.startswith(_COMPOUND_FILE_MAGIC):
        if "WordDocument".encode("utf-16-le") in content:
            return ".doc", "MS Word 97"
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise _build_password_error(name)
    if not content:
        raise SkillError("PARSE_FAILED", f"{name} is empty; download or save it again")
    raise _build_format_error(name)


def _detect_zip_format(content: bytes, name: str) -> tuple[str, str]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise _build_size_error(f"{name}, once unpacked,", MAX_UNPACKED_BYTES)
            members = archive.namelist()
            if any(member.startswith("word/") for member in members):
                return ".docx", "MS Word 2007 XML"
            if "mimetype" not in members or b"opendocument.text" not in archive.read("mimetype"):
                raise _build_format_error(name)
            if b"encryption-data" in archive.read("META-INF/manifest.xml"):
                raise _build_password_error(name)
            return ".odt", "writer8"
    except (zipfile.BadZipFile, KeyError) as error:
        message = f"{name} is damaged or truncated; download or save it again"
        raise SkillError("PARSE_FAILED", message) from error


def _write_profile(profile: Path, proxy_host: str, proxy_port: int) -> Path:
    settings = list(_SETTINGS)
    for scheme in ("HTTP", "HTTPS", "FTP"):
        settings.append((_NETWORK, f"ooInet{scheme}ProxyName", proxy_host))
        settings.append((_NETWORK, f"ooInet{scheme}ProxyPort", str(proxy_port)))
    items = "".join(
        f'<item oor:path="/org.openoffice.{group}"><prop oor:name="{name}" oor:op="fuse">'
        f"<value>{value}</value></prop></item>"
        for group, name, value in settings
    )
    (profile / "user").mkdir(parents=True)
    (profile / "user/registrymodifications.xcu").write_text(
        f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>'
    )
    return profile


def _build_format_error(name: str) -> SkillError:
    return SkillError("PARSE_FAILED", f"{name} is not a .docx, .doc, .odt or .rtf document")


def _build_password_error(name: str) -> SkillError:
    return SkillError("NEED_PASSWORD", f"{name} is password-protected; save a copy without one")


def _build_size_error(subject: str, max_bytes: int) -> SkillError:
    return SkillError("TOO_LARGE", f"{subject} is larger than {max_bytes // 2**20:,} MiB; split it")
