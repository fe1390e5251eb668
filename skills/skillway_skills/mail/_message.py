"""Builds MIME messages. User input cannot inject a header or a recipient."""

from __future__ import annotations

import mimetypes
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from email import policy, utils
from email.headerregistry import Address
from email.message import EmailMessage
from pathlib import Path

import idna

from skillway import Context, SkillError

MAX_RECIPIENTS = 500
MAX_HEADER_LENGTH = 900
MAX_MESSAGE_BYTES = 25 * 2**20

# 7-bit transfer encoding passes through every server unchanged.
_POLICY = policy.SMTP.clone(cte_type="7bit")
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})*")
_MAILBOX = re.compile(r'(?:"(?P<quoted>[^"]*)"|(?P<name>[^"<>@]*?))\s*<(?P<address>[^<>]*)>')
_LIST_ITEM = re.compile(r'(?:"[^"]*"|[^,;])+')


@dataclass(frozen=True)
class Message:
    content: bytes
    id: str
    sender: str
    recipients: list[str]


def compose_message(
    ctx: Context,
    to: str | Sequence[str],
    cc: str | Sequence[str],
    subject: str,
    body: str,
    attachments: Sequence[Path],
    notice: bool,
) -> Message:
    to_addresses, cc_addresses = _parse_mailboxes(to, '"to"'), _parse_mailboxes(cc, '"cc"')
    if not to_addresses:
        raise SkillError("INVALID_PARAMS", '"to" is empty; give at least one address')
    recipients = list(dict.fromkeys(address.addr_spec for address in to_addresses + cc_addresses))
    if len(recipients) > MAX_RECIPIENTS:
        raise SkillError("TOO_LARGE", f"a message may have at most {MAX_RECIPIENTS} recipients")
    sender = ctx.env.get("SKILLWAY_MAIL_FROM")
    author = _parse_mailbox(sender.strip(), "SKILLWAY_MAIL_FROM") if sender else None

    message = EmailMessage(_POLICY)
    if author:
        message["From"] = author
    message["To"] = to_addresses
    if cc_addresses:
        message["Cc"] = cc_addresses
    message["Subject"] = _validate_header(subject.strip(), '"subject"')
    message["Date"] = utils.localtime()
    message["Message-ID"] = message_id = utils.make_msgid(
        domain=author.domain if author else "localhost"
    )
    warning = "\n".join(ctx.notice) if notice else ""
    message.set_content(f"{warning}\n\n{body}" if warning else body)
    _attach_files(message, attachments, max_bytes=MAX_MESSAGE_BYTES - len(body))
    return Message(message.as_bytes(), message_id, author.addr_spec if author else "", recipients)


def _validate_header(text: str, label: str) -> str:
    if len(text) > MAX_HEADER_LENGTH:
        raise SkillError("INVALID_PARAMS", f"{label} exceeds {MAX_HEADER_LENGTH} characters")
    # `email` decodes RFC 2047 encoded words, which can also contain line breaks.
    for variant in (text, str(_POLICY.header_factory("Subject", text))):
        if any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in variant if c != "\t"):
            reason = f"{label} contains a line break or a control character; write it on one line"
            raise SkillError("INVALID_PARAMS", reason)
    return text


def _parse_mailboxes(raw_value: str | Sequence[str], label: str) -> list[Address]:
    entries = [raw_value] if isinstance(raw_value, str) else raw_value
    items = [item.strip(" ") for entry in entries for item in _LIST_ITEM.findall(entry.strip())]
    return [_parse_mailbox(item, label) for item in items if item]


def _parse_mailbox(text: str, label: str) -> Address:
    """Parse `ann@example.com` or `Ann <ann@example.com>`, more strictly than `email` does."""
    match = _MAILBOX.fullmatch(_validate_header(text, label))
    local_part, _, domain = (match["address"].strip() if match else text).rpartition("@")
    try:
        domain = encode_domain(domain)
    except UnicodeError:
        domain = ""
    if not _ADDRESS.fullmatch(f"{local_part}@{domain}") or local_part.startswith("=?"):
        reason = f'{label} has "{text}", which is not an e-mail address; write name@example.com'
        raise SkillError("INVALID_PARAMS", reason)
    return Address((match["quoted"] or match["name"] or "") if match else "", local_part, domain)


def encode_domain(domain: str) -> str:
    """Encode as IDNA 2008; Python's codec maps straße.de to strasse.de. Raises UnicodeError."""
    return (domain.encode("idna") if domain.isascii() else idna.encode(domain, uts46=True)).decode()


def _attach_files(message: EmailMessage, paths: Sequence[Path], max_bytes: int) -> None:
    for path in paths:
        if not path.is_file():
            raise SkillError("INVALID_PARAMS", f"{path} is not a file, so it cannot be attached")
    if sum(path.stat().st_size for path in paths) > max_bytes:
        reason = f'"body" and "attachments" exceed {MAX_MESSAGE_BYTES // 2**20} MiB; attach less'
        raise SkillError("TOO_LARGE", reason)
    for path in paths:
        media_type, compression = mimetypes.guess_type(path.name)
        # MIME forbids base64 for these types, and only base64 preserves the file's bytes.
        if not media_type or compression or media_type.startswith(("message/", "multipart/")):
            media_type = "application/octet-stream"
        maintype, subtype = media_type.split("/")
        name = _validate_header(path.name, "an attachment's name")
        try:
            content = path.read_bytes()
        except OSError as error:
            raise SkillError("INVALID_PARAMS", f"cannot read {path}: {error.strerror}") from None
        message.add_attachment(content, maintype=maintype, subtype=subtype, filename=name)
