"""The mail channel: a text and an HTML part, handed to the mail server for each address in a route's `to`."""

import contextlib
import smtplib
import ssl
from base64 import b64encode
from email.utils import format_datetime

from django.conf import settings
from django.core.mail import EmailMultiAlternatives, get_connection
from django.template.loader import render_to_string

from alerts.channels.channel import Body, Channel
from alerts.channels.eml_files import mail_folder
from alerts.channels.failures import DeliveryError, Fault
from alerts.channels.smtp import HOW_TO_TRUST
from alerts.messages.letter import Letter, link
from alerts.models import Message
from health.text.words import one_line
from store.config import Route

# Codes that are about our login or the session, whichever command they answer.
SESSION_CODES = (421, 530, 535, 538)


def _render(letter: Letter, message: Message) -> Body:
    context = {"letter": letter, "alerts_url": link("alerts"), "footnote": letter.footnote}
    text = render_to_string("mail/letter.txt", context).strip() + "\n"
    return Body(text, render_to_string("mail/letter.html", context))


def _send(message: Message, route: Route | None) -> None:
    """Returns once the server has accepted it."""
    connection = get_connection()
    try:
        connection.open()
        connection.send_messages([_as_mail(message)])
    except smtplib.SMTPRecipientsRefused as error:
        raise _refusal("the recipient", *next(iter(error.recipients.values())), Fault.RECIPIENT) from None
    except smtplib.SMTPDataError as error:
        raise _refusal("the message", error.smtp_code, error.smtp_error, Fault.MESSAGE) from None
    except smtplib.SMTPResponseException as error:
        what = "the login" if isinstance(error, smtplib.SMTPAuthenticationError) else "us"
        raise _refusal(what, error.smtp_code, error.smtp_error, Fault.SERVER) from None
    except ssl.SSLCertVerificationError as error:
        said = f"The mail server's certificate is not trusted ({error.reason}: {error.verify_message}). {HOW_TO_TRUST}"
        raise DeliveryError(said, Fault.SERVER) from None
    except (OSError, UnicodeError) as error:
        raise DeliveryError(_without_password(f"Mail can't be handed over: {error}"), Fault.SERVER) from None
    except ValueError as error:
        raise DeliveryError(_without_password(f"The mail can't be written: {error}"), Fault.PERMANENT) from None
    finally:
        # A server that accepts the mail and then hangs up has still accepted it.
        with contextlib.suppress(OSError):
            connection.close()


def _as_mail(message: Message) -> EmailMultiAlternatives:
    headers = {
        "Message-ID": message.message_id,
        "Date": format_datetime(message.created_at),
        "Auto-Submitted": "auto-generated",
    }
    if message.references:
        headers |= {"In-Reply-To": message.references[0], "References": " ".join(message.references)}
    mail = EmailMultiAlternatives(message.subject, message.text, to=[message.recipient], headers=headers)
    mail.attach_alternative(message.html, "text/html")
    return mail


def _refusal(what: str, code: int, reply: bytes | str, fault: Fault) -> DeliveryError:
    """`fault` is whose it is if the code says to try again."""
    if code in SESSION_CODES:
        fault = Fault.SERVER
    elif code >= 500 and fault is not Fault.SERVER:
        fault = Fault.PERMANENT
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    return DeliveryError(_without_password(f"The mail server refused {what}: {code} {text}"), fault)


def _without_password(text: str) -> str:
    """Some servers quote the command that they refuse."""
    if password := settings.EMAIL_HOST_PASSWORD:
        for secret in (f"\0{settings.EMAIL_HOST_USER}\0{password}", password):
            text = text.replace(b64encode(secret.encode()).decode(), "***")
        text = text.replace(password, "***")
    return one_line(text, 300)


def _describe_success() -> str:
    folder = mail_folder()
    return f"written to {folder}, as EMAIL_URL is not set" if folder else "accepted by the server"


CHANNEL = Channel(
    render=_render,
    send=_send,
    batches=True,
    is_capped=True,
    describe_success=_describe_success,
    title="Mail",
)
