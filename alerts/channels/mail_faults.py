"""Why the mail server can't be used, in words that name it and the setting to look at. They hold no password."""

import smtplib
import socket
import ssl
from base64 import b64encode
from typing import NamedTuple

from django.conf import settings

from alerts.channels.smtp import NoEncryptionError, mail_server
from health.text.words import one_line

_SCHEMES = "smtp+tls:// is for STARTTLS (usually port 587), and smtps:// for TLS from the start (465)"
_CHECK_ADDRESS = "Check the host and port in EMAIL_URL"
_CHECK_SCHEME = f"Check the scheme and port in EMAIL_URL: {_SCHEMES}"
_CHECK_LOGIN = "Check the user and password in EMAIL_URL, and percent-encode any / ? # or @ in them"
# The server wants a login or encryption first, whichever command this answers.
_NOT_YET_CODES = (530, 538)


class MailFault(NamedTuple):
    """Two sentences, without their full stops."""

    problem: str
    mend: str


def mail_fault(error: OSError | UnicodeError) -> MailFault:
    refused = refusal_in(error)
    what, mend = _refused(error, *refused) if refused else _unusable(error)
    return MailFault(f"The mail server {mail_server()} {what}", mend)


def refusal_in(error: Exception) -> tuple[int, str] | None:
    """The server's code and words, if it said no."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code, reply = next(iter(error.recipients.values()))
        return code, reply.decode(errors="replace")
    if isinstance(error, smtplib.SMTPResponseException):
        said = error.smtp_error
        return error.smtp_code, said.decode(errors="replace") if isinstance(said, bytes) else said
    return None


def _refused(error: Exception, code: int, reply: str) -> tuple[str, str]:
    what, mend = "us", "Check the host in EMAIL_URL, or ask its owner to let this machine send mail"
    if isinstance(error, smtplib.SMTPAuthenticationError):
        what, mend = "the login", _CHECK_LOGIN
    elif code in _NOT_YET_CODES:
        mend = f"It wants a login or encryption. Give both in EMAIL_URL, as in smtp+tls://user:password@{mail_server()}"
    elif isinstance(error, smtplib.SMTPSenderRefused):
        what, mend = f"the sender {error.sender}", "Set KUBEVITALS_MAIL_FROM to an address that it lets you send from"
    elif isinstance(error, smtplib.SMTPRecipientsRefused):
        what = "the recipient"
        mend = (
            "Check the address in the route's `to` or KUBEVITALS_ALERT_TO. To relay, it may need a login in EMAIL_URL"
        )
    elif isinstance(error, smtplib.SMTPDataError):
        what, mend = "the message", "Ask its owner why, and whether it takes mail from KUBEVITALS_MAIL_FROM"
    if code < 500:
        mend = f"That may pass by itself. If not: {mend}"
    return f"refused {what}: {code} {without_password(reply).rstrip('.')}", mend


def _unusable(error: Exception) -> tuple[str, str]:
    # smtplib reports whatever breaks a read or a write as a disconnection.
    cause = error.__context__ or error if isinstance(error, smtplib.SMTPServerDisconnected) else error
    match cause:
        case ConnectionRefusedError():
            found = "refused the connection", f"{_CHECK_ADDRESS}, and that the server runs"
        case socket.gaierror():
            found = f"has a name that can't be resolved ({cause.strerror})", "Check the host in EMAIL_URL"
        case TimeoutError():
            mend = f"{_CHECK_ADDRESS}, any firewall on the way, and the scheme: {_SCHEMES}"
            found = f"did not answer within {settings.EMAIL_TIMEOUT} s", mend
        case ssl.SSLCertVerificationError():
            mend = "Use the name on its certificate in EMAIL_URL. For a private authority, set SSL_CERT_FILE"
            found = f"has a certificate that is not trusted ({cause.reason}: {cause.verify_message})", mend
        case ssl.SSLError():
            found = f"did not answer in TLS ({cause.reason})", _CHECK_SCHEME
        case NoEncryptionError():
            mend = "In EMAIL_URL, use smtps:// or a port that offers STARTTLS"
            mend += ". To send the password unencrypted, add ?starttls=off"
            found = "offers no STARTTLS, so the password was not sent", mend
        case smtplib.SMTPNotSupportedError() if "STARTTLS" in str(cause):
            found = "offers no STARTTLS", _CHECK_SCHEME
        case smtplib.SMTPNotSupportedError() if "AUTH" in str(cause):
            found = "takes no login on this connection", "Remove the login from EMAIL_URL, or check its scheme and port"
        case smtplib.SMTPServerDisconnected() | ConnectionError():
            found = "closed the connection", _CHECK_SCHEME
        case _:
            found = f"can't be used: {without_password(str(cause)).rstrip('.')}", _CHECK_ADDRESS
    return found


def without_password(text: str) -> str:
    """Some servers quote the command that they refuse."""
    if password := settings.EMAIL_HOST_PASSWORD:
        for secret in (f"\0{settings.EMAIL_HOST_USER}\0{password}", password):
            text = text.replace(b64encode(secret.encode()).decode(), "***")
        text = text.replace(password, "***")
    return one_line(text, 300)
