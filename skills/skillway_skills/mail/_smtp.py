"""Delivers a message to an SMTP server.

A server accepts a message only at the end of DATA. An earlier failure or a rejection raises
SkillError, meaning that nothing was sent. A connection lost after DATA raises OSError, which the
engine reports as an unknown outcome.
"""

from __future__ import annotations

import ipaddress
import smtplib
import ssl
from contextlib import closing, suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from skillway import SkillError
from skillway_skills.mail._message import Message, encode_domain

COMMAND_TIMEOUT_SECONDS = 20
#: Longer, because servers scan a message before they reply to DATA.
DATA_TIMEOUT_SECONDS = 120

_DEFAULT_PORTS = {"smtp": 587, "smtps": 465}
_ERROR_CODES = {530: "LOGIN_FAILED", 534: "LOGIN_FAILED", 535: "LOGIN_FAILED", 552: "TOO_LARGE"}
_INVALID_URL_MESSAGE = (
    "SKILLWAY_SMTP_URL must look like smtp://user:password@host:587 or smtps://host:465, "
    "with any of @ : / ? # % in the password percent-encoded"
)


@dataclass(frozen=True)
class SmtpServer:
    host: str
    port: int
    implicit_tls: bool
    tls_off: bool
    user: str
    password: str = field(repr=False)

    @classmethod
    def from_url(cls, url: str) -> SmtpServer:
        try:
            parts = urlsplit(url.strip())
            port = parts.port or _DEFAULT_PORTS[parts.scheme]
            host = encode_domain(parts.hostname or "")
        except (ValueError, KeyError):
            raise SkillError("NOT_CONFIGURED", _INVALID_URL_MESSAGE) from None
        has_extras = parts.path.strip("/") or parts.fragment or parts.query not in ("", "tls=off")
        if parts.scheme not in _DEFAULT_PORTS or not host or has_extras:
            raise SkillError("NOT_CONFIGURED", _INVALID_URL_MESSAGE)
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        if not (user + password).isascii():
            raise SkillError("NOT_CONFIGURED", "the SMTP user and password must be ASCII text")
        return cls(host, port, parts.scheme == "smtps", parts.query == "tls=off", user, password)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"the mail server {self.host}:{self.port}"


def send_message(server: SmtpServer, message: Message) -> dict[str, str]:
    """Send `message`. Return the server's reason for each refused recipient, by address."""
    try:
        connection = _open_connection(server)
    except OSError as error:
        raise _make_send_error(server, error) from error
    with closing(connection):
        try:
            _negotiate_tls(connection, server)
            if server.user:
                connection.login(server.user, server.password)
            refused = _send_envelope(connection, message)
        except OSError as error:
            raise _make_send_error(server, error) from error
        _send_data(connection, server, message)
        # The message is already accepted, so a failed QUIT is irrelevant.
        with suppress(OSError):
            connection.quit()
    return refused


def _open_connection(server: SmtpServer) -> smtplib.SMTP:
    if server.implicit_tls:
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(
            server.host, server.port, timeout=COMMAND_TIMEOUT_SECONDS, context=context
        )
    return smtplib.SMTP(server.host, server.port, timeout=COMMAND_TIMEOUT_SECONDS)


def _negotiate_tls(connection: smtplib.SMTP, server: SmtpServer) -> None:
    connection.ehlo_or_helo_if_needed()
    if server.implicit_tls:
        return
    if connection.has_extn("starttls") and not server.tls_off:
        connection.starttls(context=ssl.create_default_context())
        connection.ehlo_or_helo_if_needed()
    elif not server.is_loopback and (server.user or not server.tls_off):
        raise SkillError(
            "TLS_FAILED",
            f"nothing was sent: the connection to {server} would not be encrypted. Use smtps:// "
            "or a port with STARTTLS; a relay that needs no password may have ?tls=off",
        )


def _send_envelope(connection: smtplib.SMTP, message: Message) -> dict[str, str]:
    options = [f"SIZE={len(message.content)}"] if connection.has_extn("size") else []
    code, text = connection.mail(message.sender, options)
    if code != 250:
        raise smtplib.SMTPResponseException(code, text)
    replies = {recipient: connection.rcpt(recipient) for recipient in message.recipients}
    refused = {name: reply for name, reply in replies.items() if reply[0] not in (250, 251)}
    reasons = {name: _format_reply(*reply) for name, reply in refused.items()}
    if len(refused) == len(replies):
        min_code = min(code for code, _ in refused.values())
        raise SkillError(
            _get_error_code(min_code),
            f"nothing was sent: every recipient was refused: {format_refusals(reasons)}",
        )
    return reasons


def _send_data(connection: smtplib.SMTP, server: SmtpServer, message: Message) -> None:
    if connection.sock:
        connection.sock.settimeout(DATA_TIMEOUT_SECONDS)
    try:
        code, text = connection.data(message.content)
    except smtplib.SMTPDataError as error:
        raise _make_send_error(server, error) from error
    if 400 <= code < 600:
        raise _make_send_error(server, smtplib.SMTPDataError(code, text))
    if code != 250:
        raise ConnectionError(f"{server} sent the unexpected reply {code} to DATA")


def format_refusals(refused: dict[str, str]) -> str:
    return ", ".join(f"{recipient} ({reason})" for recipient, reason in refused.items())


def _format_reply(code: int, text: bytes | str) -> str:
    decoded = text.decode(errors="replace") if isinstance(text, bytes) else text
    return " ".join([str(code), *decoded.split()])


def _get_error_code(reply_code: int) -> str:
    return "UNAVAILABLE" if reply_code < 500 else _ERROR_CODES.get(reply_code, "MAIL_REFUSED")


def _make_send_error(server: SmtpServer, error: OSError) -> SkillError:
    if isinstance(error, smtplib.SMTPResponseException):
        code = _get_error_code(error.smtp_code)
        reason = f"answered {_format_reply(error.smtp_code, error.smtp_error)}"
    elif isinstance(error, ssl.SSLCertVerificationError):
        code = "TLS_FAILED"
        reason = (
            f"has a certificate that is not trusted ({error.verify_message}); "
            "for a private CA, set SSL_CERT_FILE"
        )
    elif isinstance(error, ssl.SSLError):
        code = "TLS_FAILED"
        reason = f"failed the TLS handshake ({error.reason}); check the URL's scheme and port"
    elif type(error) in (smtplib.SMTPNotSupportedError, smtplib.SMTPException):
        code, reason = "LOGIN_FAILED", f"supports no usable AUTH method ({error})"
    else:
        code, reason = "UNAVAILABLE", f"cannot be reached ({error})"
    return SkillError(code, f"nothing was sent: {server} {reason}")
