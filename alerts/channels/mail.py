"""The mail channel: a text and an HTML part, handed to the mail server for each address in a route's `to`."""

import contextlib
import smtplib
from email.utils import format_datetime

from django.core.mail import EmailMultiAlternatives, get_connection
from django.template.loader import render_to_string

from alerts.channels.channel import Body, Channel
from alerts.channels.eml_files import mail_folder
from alerts.channels.failures import DeliveryError, Fault
from alerts.channels.mail_faults import mail_fault, refusal_in, without_password
from alerts.messages.letter import Letter, link
from alerts.models import Message
from store.config.routes import Route

# Codes that are about our login or the session, whichever command they answer.
SESSION_CODES = (421, 530, 535, 538)
_IF_REFUSED_FOR_NOW: dict[type, Fault] = {
    smtplib.SMTPRecipientsRefused: Fault.RECIPIENT,
    smtplib.SMTPDataError: Fault.MESSAGE,
}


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
    except (OSError, UnicodeError) as error:
        if folder := mail_folder():
            raise DeliveryError(f"EMAIL_URL is not set, and {folder} can't be written: {error}", Fault.SERVER) from None
        raise DeliveryError(". ".join(mail_fault(error)), _whose_fault(error)) from None
    except ValueError as error:
        raise DeliveryError(without_password(f"The mail can't be written: {error}"), Fault.PERMANENT) from None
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


def _whose_fault(error: Exception) -> Fault:
    refusal = refusal_in(error)
    fault = _IF_REFUSED_FOR_NOW.get(type(error))
    if refusal is None or fault is None or refusal[0] in SESSION_CODES:
        return Fault.SERVER
    return Fault.PERMANENT if refusal[0] >= 500 else fault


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
