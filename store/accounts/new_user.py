"""Store a new local user. The callers check the name's form, the password and who may do this."""

from django.contrib.auth.models import User
from django.db import transaction

from health.errors import InputError
from store.accounts.viewer import Viewer, audit
from store.models import Profile


def user_named_like(name: str) -> User | None:
    """Whatever the case of its letters. Of twins from an earlier release, the exact one."""
    # SQLite's `iexact` knows only ASCII.
    alike = [user for user in User.objects.order_by("pk") if user.username.casefold() == name.casefold()]
    return min(alike, key=lambda user: user.username != name, default=None)


@transaction.atomic
def save_new_user(user: User, rights: Viewer, actor: Viewer) -> None:
    # Locked, so that two admins can't each make one of a pair of twins.
    list(User.objects.select_for_update().order_by("pk"))
    if twin := user_named_like(user.username):
        by_whom = "" if twin.username == user.username else ": another differs from it only in capitals"
        raise InputError(f"the name {user.username} is taken{by_whom}")
    user.save()
    Profile.objects.create(user=user, **rights.as_stored)
    audit(actor.name, "user.create", user.username, rights.rights)
