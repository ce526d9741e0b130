"""A real SMTP server."""

import asyncio
import email
import email.policy
import ssl

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.processes import free_port

PASSWORD = "s3cret/pass"


class MailServer:
    """`messages` holds what it accepted. It can be stopped and started again at the same address.

    `on_sender(address)`, `on_recipient(address)` and `on_data(message)` may return a refusal, such as `451 later`.
    `on_accepted(message)` runs after a message is kept and before the client is told so.
    """

    def __init__(self, scheme="smtp", certificate=None, login=None):
        self.port = free_port()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self.messages = []
        # Whether each login that it saw was encrypted.
        self.logins = []
        self.on_sender = self.on_recipient = self.on_data = self.on_accepted = lambda _: None
        self._controller = None
        self._options = {"ready_timeout": 60}
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
            starttls = {"tls_context": context, "require_starttls": True}
            self._options |= starttls if scheme == "smtp+tls" else {"ssl_context": context}
        self._login = login and tuple(part.encode() for part in login)
        if login:
            self._options |= {"authenticator": self._authenticate, "auth_require_tls": False}

    def start(self):
        self._controller = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", **self._options)
        self._controller.start()
        return self

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    @property
    def subjects(self):
        return [str(message["Subject"]) for message in self.messages]

    async def handle_MAIL(self, server, session, envelope, address, options):
        envelope.mail_from = address
        return self.on_sender(address) or "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self._login and not session.authenticated:
            return "530 5.7.0 Authentication required"
        if refusal := await asyncio.to_thread(self.on_recipient, address):
            return refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        if refusal := await asyncio.to_thread(self.on_data, message):
            return refusal
        self.messages.append(message)
        self.on_accepted(message)
        return "250 OK"

    def _authenticate(self, server, session, envelope, mechanism, credentials):
        self.logins.append(server.transport.get_extra_info("ssl_object") is not None)
        return AuthResult(success=tuple(credentials) == self._login, handled=False)
