import socket
import ssl

import pytest
import trustme

from skills.mail.mock_smtp import find_free_port, get_body_text, parse_mail, serve_smtp
from skills.reports.recording import RecordingContext
from skillway import SkillError
from skillway_skills.mail.messages import email_draft, email_send

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")

USERINFO = "ann:p%40ss%2Fword@"
REMOTE_HOST = "mail.example.test"


@pytest.fixture
def ctx(tmp_path):
    context = RecordingContext(tmp_path)
    context.env["SKILLWAY_MAIL_FROM"] = "Reports <reports@example.com>"
    return context


@pytest.fixture
def inbox(ctx):
    with serve_smtp() as inbox:
        ctx.env["SKILLWAY_SMTP_URL"] = f"smtp://127.0.0.1:{inbox.port}"
        yield inbox


@pytest.fixture
def send_via(ctx, monkeypatch):
    """A function that sends through an SMTP URL, with every hostname resolved to loopback."""
    getaddrinfo = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *args: getaddrinfo("127.0.0.1", *args))

    def send_mail(url):
        ctx.env["SKILLWAY_SMTP_URL"] = url
        return email_send("bo@example.com", "Hello", ctx)

    return send_mail


@pytest.fixture
def trusted_ca(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    return authority


def serve_smtp_tls(scheme, authority, name):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    return serve_smtp(ssl_context=context) if scheme == "smtps" else serve_smtp(tls_context=context)


def test_message_round_trips_headers_body_and_attachments(ctx, inbox, tmp_path):
    files = {"销售.pdf": bytes(range(256)), "rows.csv": b"a\r\nb\n", "old.eml": b"To: x\n\nhi"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    subject, body = "第一季度销售报告 " * 8 + "Q1", "你好\n.\nFrom here on\n" + "long " * 500 + "\n"
    to = ['"Li, 李" <li@example.com>', "bo@bücher.example; cy@example.com"]

    result = email_send(to, subject, ctx, body, [tmp_path / n for n in files], cc="di@example.com")

    recipients = ["li@example.com", "bo@xn--bcher-kva.example", "cy@example.com", "di@example.com"]
    assert inbox.envelopes == [("reports@example.com", recipients)]
    assert (result.sent, result.recipients, ctx.degradation_notes) == (True, recipients, [])
    (message,) = inbox.messages
    assert (message["Subject"], get_body_text(message)) == (subject, body)
    assert message["To"].addresses[0].display_name == "Li, 李"
    assert message["Message-ID"] == result.message_id
    assert message["Date"].datetime.tzinfo
    parts = message.iter_attachments()
    assert {part.get_filename(): part.get_payload(decode=True) for part in parts} == files


def test_draft_is_written_without_settings(ctx, tmp_path):
    ctx.env.clear()
    (tmp_path / "report.pdf").write_bytes(b"%PDF-")
    draft = email_draft("bo@example.com", "报告", ctx, "Hello", [tmp_path / "report.pdf"])
    message = parse_mail(draft.path.read_bytes())
    assert (draft.sent, draft.path.suffix, message["X-Unsent"]) == (False, ".eml", "1")
    assert (message["To"], message["Subject"]) == ("bo@example.com", "报告")
    assert [part.get_content() for part in message.iter_attachments()] == [b"%PDF-"]


def test_degraded_inputs_prepend_notice(ctx, inbox):
    ctx.set_stale_notice()
    email_send("bo@example.com", "Sales", ctx, "Hello")
    email_send("bo@example.com", "Sales", ctx, "Hello", notice=False)
    draft = parse_mail(email_draft("bo@example.com", "Sales", ctx, "Hello").path.read_bytes())
    with_notice = (
        "This result has medium confidence.\nThese are old figures. (Age: 2 hours.)\n\nHello\n"
    )
    assert [get_body_text(message) for message in [*inbox.messages, draft]] == [
        with_notice,
        "Hello\n",
        with_notice,
    ]


@pytest.mark.parametrize("mail_skill", [email_send, email_draft])
@pytest.mark.parametrize(
    ("to", "subject"),
    [
        ("bo@example.com", "Hi\r\nBcc: eve@example.com"),
        ("bo@example.com", "Hi\u2028Bcc: eve@example.com"),
        ("bo@example.com", "=?utf-8?q?Hi=0ABcc:_eve@example.com?="),
        ("bo@example.com\nBcc: eve@example.com", "Hi"),
        ('"=?utf-8?q?Bo=0ABcc:_eve?=" <bo@example.com>', "Hi"),
        ("bo@example.com> NOTIFY=NEVER", "Hi"),
        ("bo@example.com <eve@example.com>", "Hi"),
        ("bo@example.com eve@example.com", "Hi"),
        (["bo@example.com", "cy"], "Hi"),
        ("bo@", "Hi"),
        ("bo@example..com", "Hi"),
        ("bo@@example.com", "Hi"),
        ([], "Hi"),
    ],
)
def test_invalid_header_is_rejected_before_sending(ctx, inbox, mail_skill, to, subject):
    with pytest.raises(SkillError, match="INVALID_PARAMS"):
        mail_skill(to, subject, ctx)
    assert inbox.messages == []


def test_size_and_recipient_limits_are_enforced(ctx, tmp_path):
    with (tmp_path / "film.mp4").open("wb") as file:
        file.truncate(26 * 2**20)
    with pytest.raises(SkillError, match=r"TOO_LARGE.*25 MiB"):
        email_draft("bo@example.com", "Hi", ctx, attachments=[tmp_path / "film.mp4"])
    with pytest.raises(SkillError, match=r"TOO_LARGE.*500 recipients"):
        email_draft([f"n{number}@example.com" for number in range(501)], "Hi", ctx)


def test_refused_recipients_are_reported(ctx, inbox):
    inbox.replies["gone@example.com"] = "550 No such user"
    result = email_send(["gone@example.com", "bo@example.com"], "Hi", ctx)
    assert (result.recipients, result.refused) == (["bo@example.com"], ["gone@example.com"])
    assert ctx.degradation_notes == [
        "The mail was sent, but not to gone@example.com (550 No such user)."
    ]


@pytest.mark.parametrize(
    ("stage", "reply", "code"),
    [
        ("bo@example.com", "550 No such user", "MAIL_REFUSED"),
        ("bo@example.com", "450 Try later", "UNAVAILABLE"),
        ("bo@example.com", None, "UNAVAILABLE"),
        ("DATA", "554 Looks like spam", "MAIL_REFUSED"),
        ("DATA", "451 Try later", "UNAVAILABLE"),
        ("DATA", "552 Too big", "TOO_LARGE"),
    ],
)
def test_smtp_rejection_reports_nothing_sent(ctx, inbox, stage, reply, code):
    inbox.replies[stage] = reply
    with pytest.raises(SkillError, match=f"{code}: nothing was sent.*{reply or ''}"):
        email_send("bo@example.com", "Hi", ctx)
    assert inbox.messages == []


def test_disconnect_after_data_raises_os_error(ctx, inbox):
    inbox.replies["DATA"] = None
    with pytest.raises(OSError):
        email_send("bo@example.com", "Hi", ctx)
    assert len(inbox.messages) == 1


def test_send_with_unknown_outcome_is_not_retried(project, inbox, monkeypatch):
    monkeypatch.setenv("SKILLWAY_SMTP_URL", f"smtp://127.0.0.1:{inbox.port}")
    monkeypatch.setenv("SKILLWAY_MAIL_FROM", "reports@example.com")
    inbox.replies["DATA"] = None
    result = project.run(
        "steps: {mail: {skill: email_send, with: {to: bo@example.com, subject: Hi}, retry: 3}}"
    )
    assert (result.status, len(inbox.messages)) == ("waiting", 1)


def test_unreachable_server_is_unavailable(send_via):
    with pytest.raises(SkillError, match="UNAVAILABLE: nothing was sent"):
        send_via(f"smtp://127.0.0.1:{find_free_port()}")


@pytest.mark.parametrize(
    "url", ["localhost:25", "http://localhost", "smtp://", "smtp://ann:hun/ter2@localhost"]
)
def test_malformed_url_error_omits_password(send_via, url):
    with pytest.raises(SkillError, match=r"NOT_CONFIGURED.*must look like") as raised:
        send_via(url)
    assert "ter2" not in str(raised.value)


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
class TestTls:
    def test_trusted_server_receives_credentials_and_message(self, send_via, trusted_ca, scheme):
        with serve_smtp_tls(scheme, trusted_ca, REMOTE_HOST) as inbox:
            send_via(f"{scheme}://{USERINFO}{REMOTE_HOST}:{inbox.port}")
        assert (inbox.logins, inbox.encrypted) == ([("ann", "p@ss/word")], [True])

    @pytest.mark.parametrize("mismatch", ["authority", "name"])
    def test_untrusted_certificate_aborts_before_login(
        self, send_via, trusted_ca, scheme, mismatch
    ):
        cert_args = (
            (trustme.CA(), REMOTE_HOST) if mismatch == "authority" else (trusted_ca, "other.test")
        )
        with (
            serve_smtp_tls(scheme, *cert_args) as inbox,
            pytest.raises(SkillError, match="TLS_FAILED"),
        ):
            send_via(f"{scheme}://{USERINFO}{REMOTE_HOST}:{inbox.port}")
        assert inbox.logins == inbox.messages == []

    def test_wrong_password_fails_login(self, send_via, trusted_ca, scheme):
        with (
            serve_smtp_tls(scheme, trusted_ca, REMOTE_HOST) as inbox,
            pytest.raises(SkillError) as raised,
        ):
            send_via(f"{scheme}://ann:hunter2@{REMOTE_HOST}:{inbox.port}")
        assert raised.value.code == "LOGIN_FAILED"
        assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("login", "query"), [("", ""), (USERINFO, ""), (USERINFO, "?tls=off")])
def test_remote_host_requires_tls(send_via, inbox, login, query):
    with pytest.raises(SkillError, match="TLS_FAILED"):
        send_via(f"smtp://{login}{REMOTE_HOST}:{inbox.port}{query}")
    assert inbox.logins == inbox.messages == []


def test_plaintext_is_allowed_for_loopback_and_tls_off(send_via, inbox):
    send_via(f"smtp://{USERINFO}localhost:{inbox.port}")
    send_via(f"smtp://{REMOTE_HOST}:{inbox.port}?tls=off")
    assert inbox.encrypted == [False, False]


def test_sharp_s_domain_is_encoded_as_idna2008(project):
    draft = project.run("email_draft", {"to": "ann@Straße.example", "subject": "Hello"})
    assert draft.outputs["recipients"] == ["ann@xn--strae-oqa.example"]
