"""Tell the admins that the settings in use are not those in `kubevitals.yaml`."""

from datetime import datetime, timedelta

from alerts.deciding.matching import Recipients
from alerts.deciding.timing import Terms
from alerts.messages.letter import Letter, Line, link
from alerts.messages.rendering import header_text, render
from alerts.models import Message
from health.text.words import one_line
from store.config.file import current_refusals
from store.config.routes import Route
from store.our_clock import age_of

# Someone who is still editing the file needs no message.
_PATIENCE = timedelta(seconds=30)
_REPEAT_EVERY = timedelta(days=1)

# By subject, when this process first noticed the present mistake.
_noticed_at: dict[str, datetime] = {}


def is_config_notice_due(terms: Terms) -> bool:
    if not current_refusals():
        _noticed_at.clear()
        return False
    letter = _letter()
    noticed_at = _noticed_at.setdefault(letter.subject, terms.now)
    return age_of(noticed_at, terms.now) >= _PATIENCE and bool(_untold(letter, terms))


def post_config_notice(terms: Terms) -> None:
    letter = _letter()
    for recipient in _untold(letter, terms):
        render(letter, recipient, terms.now).save()


def _letter() -> Letter:
    refusals = current_refusals()
    return Letter(
        kind=Message.Kind.NOTICE,
        subject=one_line(f"Mistake in the configuration: {refusals[0].problem}", 200),
        introduction="kubevitals is running, but not with the settings in its file.",
        lines=[Line("warning", one_line(str(refusal)), link("alerts")) for refusal in refusals],
    )


def _untold(letter: Letter, terms: Terms) -> list[str]:
    """A pager is left out: its alert would wake someone, and nothing would resolve it."""
    lately = Message.objects.filter(kind=Message.Kind.NOTICE, created_at__gt=terms.now - _REPEAT_EVERY)
    told = set(lately.filter(subject=header_text(letter.subject)).values_list("recipient", flat=True))
    admins = Recipients(filter(_is_for_admins, terms.routes)).fixed
    return [recipient for recipient in admins if recipient not in told and recipient not in terms.keeping_state]


def _is_for_admins(route: Route) -> bool:
    """This also takes a route that matches nothing because of the mistake, whose recipients must know that."""
    return not (route.match.is_by_namespace or route.match.labels)
