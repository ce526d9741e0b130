"""Django's SMTP backend, but patient at the end of a message, and careful with a password."""

import smtplib
import ssl
from ipaddress import ip_address

from django.conf import settings
from django.core.mail.backends import smtp

from alerts.channels.failures import DeliveryError, Fault

# As RFC 5321 asks (4.5.3.2.6). A server may scan a message before it answers, and giving up early makes copies.
FINAL_REPLY_SECONDS = 600
_START_MAIL_INPUT = 354


def mail_server() -> str:
    host = settings.EMAIL_HOST
    return f"[{host}]:{settings.EMAIL_PORT}" if ":" in host else f"{host}:{settings.EMAIL_PORT}"


class NoEncryptionError(smtplib.SMTPException):
    """The server offers no STARTTLS, so the password was kept back."""


class _Patient(smtplib.SMTP):
    _is_in_message = False

    def getreply(self) -> tuple[int, bytes]:
        is_final, self._is_in_message = self._is_in_message, False
        if self.sock:
            self.sock.settimeout(FINAL_REPLY_SECONDS if is_final else self.timeout)
        try:
            code, text = super().getreply()
        except smtplib.SMTPServerDisconnected as error:
            if not is_final:
                raise
            said = f"The mail server {mail_server()} took the whole message and gave no answer, so it may have arrived"
            fault = Fault.UNANSWERED if isinstance(error.__context__, TimeoutError) else Fault.HUNG_UP
            raise DeliveryError(said, fault) from None
        self._is_in_message = code == _START_MAIL_INPUT
        return code, text


class _EncryptingBeforeLogin(_Patient):
    def login(self, user: str, password: str, *, initial_response_ok: bool = True) -> tuple[int, bytes]:
        self.ehlo_or_helo_if_needed()
        if self.has_extn("starttls"):
            self.starttls(context=ssl.create_default_context())
        elif not (self.sock and ip_address(self.sock.getpeername()[0]).is_loopback):
            raise NoEncryptionError
        return super().login(user, password, initial_response_ok=initial_response_ok)


class _PatientOverTls(_Patient, smtplib.SMTP_SSL):
    pass


class EmailBackend(smtp.EmailBackend):
    @property
    def connection_class(self) -> type[smtplib.SMTP]:
        if self.use_ssl:
            return _PatientOverTls
        return _Patient if self.use_tls else _EncryptingBeforeLogin


class CleartextBackend(smtp.EmailBackend):
    """For `?starttls=off`."""

    @property
    def connection_class(self) -> type[smtplib.SMTP]:
        return _Patient
