"""What a channel, such as mail, must provide. Its file defines one `Channel`, named `CHANNEL`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from alerts.messages.letter import Letter
from alerts.models import Message
from store.config.routes import Route


@dataclass(frozen=True, slots=True)
class Body:
    """It is stored in the outbox and shown on the Messages page, so it must hold no secret."""

    text: str
    html: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Channel:
    # Called once, as the message enters the outbox. The message has everything but its body.
    render: Callable[[Letter, Message], Body]
    # Called for each try, and raises `DeliveryError` unless the message was accepted. The route has the channel's
    # settings as they are now. It is None if no route names this recipient any more. What it returns is kept as the
    # message's `receipt`.
    send: Callable[[Message, Route | None], str | None]
    # Whether incidents that are due together share one message.
    batches: bool
    # Whether messages over `hourly_cap` are held back for a summary.
    is_capped: bool
    # What to tell someone whose test message was sent.
    describe_success: Callable[[], str] = lambda: "accepted by the server"
    # Its name at the start of a sentence. `{route}` stands for the name of the route.
    title: str = "Delivery to route {route}"
    # Whether a later message goes only into the thread of one earlier message.
    has_threads: bool = False
    # Whether its service keeps an alert open until it hears of the end, and can be told that someone is on it.
    # Each message is then about the one alert that its `alert_key` names, and may be sent any number of times.
    keeps_state: bool = False
    takes_acknowledgements: bool = False
    # Set if its service forgets an alert that is not sent again this often.
    refresh_every: timedelta | None = None
