"""A loopback SMTP server that records the messages it receives."""

import email
import email.policy
import socket
from contextlib import contextmanager

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


def parse_mail(content):
    return email.message_from_bytes(content, policy=email.policy.default)


def get_body_text(message):
    return message.get_body().get_content().replace("\r\n", "\n")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class RecordingHandler:
    def __init__(self):
        self.port = find_free_port()
        self.messages, self.envelopes, self.logins, self.encrypted = [], [], [], []
        #: Reply overrides by recipient address or `DATA`. None aborts the connection.
        self.replies = {}

    def authenticate(self, server, session, envelope, mechanism, credentials):
        self.logins.append((credentials.login.decode(), credentials.password.decode()))
        return AuthResult(success=credentials.password == b"p@ss/word", handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.replies:
            envelope.rcpt_tos.append(address)
        return self._get_reply(server, address)

    async def handle_DATA(self, server, session, envelope):
        if not self.replies.get("DATA"):
            self.messages.append(parse_mail(envelope.content))
            self.envelopes.append((envelope.mail_from, envelope.rcpt_tos))
            self.encrypted.append(bool(server.transport.get_extra_info("ssl_object")))
        return self._get_reply(server, "DATA")

    def _get_reply(self, server, key):
        reply = self.replies.get(key, "250 OK")
        if reply is None:
            server.transport.abort()
        return reply or "250 Never heard"


@contextmanager
def serve_smtp(**options):
    inbox = RecordingHandler()
    server = Controller(
        inbox,
        "127.0.0.1",
        inbox.port,
        authenticator=inbox.authenticate,
        auth_require_tls=False,
        **options,
    )
    server.start()
    try:
        yield inbox
    finally:
        server.stop()
