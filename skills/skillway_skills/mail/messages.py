"""The `email_send` and `email_draft` skills."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from skillway import Context, InputPath, skill


class MailResult(BaseModel):
    """Both skills answer with these fields, so that one can be the other's fallback."""

    sent: bool
    recipients: list[str] = Field(description="Who it went to, or who the draft is for.")
    refused: list[str] = Field(description="The recipients that the server would not take.")
    message_id: str
    path: Path | None = Field(description="The draft's file; null for a message that was sent.")


class DraftResult(MailResult):
    path: Path = Field(description="The .eml file.")


@skill(
    effect="once",
    domain="mail",
    weight="medium",
    timeout="5m",
    env=["SKILLWAY_SMTP_URL", "SKILLWAY_MAIL_FROM"],
    errors=["UNAVAILABLE", "TLS_FAILED", "LOGIN_FAILED", "MAIL_REFUSED", "TOO_LARGE"],
    expect=lambda mail: mail.sent and mail.recipients,
    use_when=["someone asks to e-mail a message or a file to people"],
    avoid_when=["they want to read it over before it goes; use email_draft"],
    examples=["E-mail this PDF to ann@example.com", "给 li@example.com 发一封邮件"],
)
def email_send(
    to: str | list[str],
    subject: str,
    ctx: Context,
    body: str = "",
    attachments: Sequence[InputPath] = (),
    cc: str | list[str] = "",
    notice: bool = True,
) -> MailResult:
    """Send an e-mail, with any attachments, through the configured mail server.

    Args:
        to: One address, or a list.
        subject: One line of text.
        body: Plain text.
        attachments: The files to attach.
        cc: Who gets a copy.
        notice: Whether to open the message with a notice when its inputs are degraded.
    """
    from skillway_skills.mail._message import compose_message
    from skillway_skills.mail._smtp import SmtpServer, format_refusals, send_message

    message = compose_message(ctx, to, cc, subject, body, attachments, notice)
    refused = send_message(SmtpServer.from_url(ctx.env["SKILLWAY_SMTP_URL"]), message)
    if refused:
        ctx.degrade("medium", f"The mail was sent, but not to {format_refusals(refused)}.")
    return MailResult(
        sent=True,
        recipients=[address for address in message.recipients if address not in refused],
        refused=list(refused),
        message_id=message.id,
        path=None,
    )


@skill(
    effect="read",
    domain="mail",
    weight="light",
    timeout="30s",
    optional_env=["SKILLWAY_MAIL_FROM"],
    errors=["TOO_LARGE"],
    expect=lambda draft: draft.path.stat().st_size > 0,
    use_when=["someone wants an e-mail prepared, to read over and send themselves"],
    avoid_when=["the message is to go out now; use email_send"],
    examples=["Draft a mail to the team with the report attached", "起草一封邮件，先不要发送"],
)
def email_draft(
    to: str | list[str],
    subject: str,
    ctx: Context,
    body: str = "",
    attachments: Sequence[InputPath] = (),
    cc: str | list[str] = "",
    notice: bool = True,
) -> DraftResult:
    """Write an e-mail as an .eml file that a mail program opens. Nothing is sent.

    Args:
        to: One address, or a list.
        subject: One line of text.
        body: Plain text.
        attachments: The files to attach.
        cc: Who gets a copy.
        notice: Whether to open the message with a notice when its inputs are degraded.
    """
    from skillway_skills.mail._message import compose_message

    message = compose_message(ctx, to, cc, subject, body, attachments, notice)
    path = ctx.artifact("draft.eml")
    # `X-Unsent` makes mail clients open the file as an editable draft.
    path.write_bytes(b"X-Unsent: 1\r\n" + message.content)
    return DraftResult(
        sent=False, recipients=message.recipients, refused=[], message_id=message.id, path=path
    )
