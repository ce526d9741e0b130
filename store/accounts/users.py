"""Create and change users. Each change is checked against who makes it, and leaves an audit record."""

import hashlib
from dataclasses import replace

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from health.errors import InputError
from health.text.words import one_line
from store.accounts.new_user import save_new_user, user_named_like
from store.accounts.sign_in_links import create_sign_in_secret
from store.accounts.tokens import revoke_token
from store.accounts.viewer import Viewer, audit, is_from_provider, viewer_of_user
from store.models import Profile, Role, SignInLink

PROVIDER = "OIDC provider"
# No local name has a colon, so a provider can't name a local account.
PROVIDER_NAME_PREFIX = "oidc:"


def users_managed_by(admin: Viewer) -> list[User]:
    """Anyone else's rights would name clusters that this admin may not know of."""
    users = User.objects.select_related("profile").order_by("username")
    return [user for user in users if admin.covers(viewer_of_user(user))]


def create_user(wanted: Viewer, actor: Viewer, password: str | None = None) -> User:
    _check_reach(actor, wanted)
    user = User(username=User.normalize_username(wanted.name))
    try:
        user.clean_fields(exclude=["password"])
    except ValidationError as error:
        raise InputError("a user's name is 1 to 150 letters, digits and @ . + - _") from error
    _put_password(user, password)
    try:
        save_new_user(user, wanted, actor)
    except IntegrityError as error:
        raise InputError(f"the name {user.username} is taken") from error
    return user


@transaction.atomic
def change_user(user: User, wanted: Viewer, actor: Viewer, *, is_active: bool) -> None:
    # Locked, so that two admins can't each remove the other.
    list(User.objects.select_for_update().order_by("pk"))
    user.refresh_from_db()
    before = viewer_of_user(user)
    _check_reach(actor, before, wanted)
    if before.is_full_admin and user.is_active and not (wanted.is_full_admin and is_active):
        others = User.objects.filter(is_active=True).exclude(pk=user.pk).select_related("profile")
        if not any(viewer_of_user(other).is_full_admin for other in others):
            raise InputError(f"{user.username} is the last admin of all clusters; make another one first")
    if wanted != before and is_from_provider(user):
        raise InputError(f"{user.username} gets a role and clusters from the provider's groups")
    _change_rights(user, wanted, actor.name)
    if is_active != user.is_active:
        user.is_active = is_active
        user.save(update_fields=["is_active"])
        audit(actor.name, "user.enable" if is_active else "user.disable", user.username)
        # On enabling too, since an earlier release left them in place.
        _end_sessions(user)
        if not is_active:
            _revoke_tokens_and_links(user, actor.name)


@transaction.atomic
def set_password(user: User, password: str, actor: str) -> None:
    """This ends the user's sessions and unused sign-in links."""
    _check_local(user)
    _put_password(user, password)
    user.save(update_fields=["password"])
    SignInLink.objects.filter(user=user).delete()
    audit(actor, "user.password", user.username)


@transaction.atomic
def sign_in_link(user: User, actor: Viewer) -> str:
    _check_reach(actor, viewer_of_user(user))
    _check_local(user)
    if not user.is_active:
        raise InputError(f"{user.username} is disabled")
    audit(actor.name, "user.link", user.username)
    return f"{settings.BASE_URL}/sign-in/{create_sign_in_secret(user.username)}/"


@transaction.atomic
def admit_from_provider(issuer: str, subject: str, wanted: Viewer) -> User:
    """The same issuer and subject are the same user, whatever their name or mail address has become."""
    user = _known_to_provider(issuer, subject)
    if user:
        _change_rights(user, replace(wanted, name=user.username), PROVIDER)
        return user
    name = User.normalize_username(PROVIDER_NAME_PREFIX + one_line(wanted.name))[:130]
    if user_named_like(name):
        name += "-" + hashlib.sha256(f"{issuer} {subject}".encode()).hexdigest()[:12]
    user = User.objects.create_user(name)
    Profile.objects.create(user=user, issuer=issuer, subject=subject)
    _save_rights(user, wanted)
    audit(PROVIDER, "user.create", name, wanted.rights)
    return user


@transaction.atomic
def turn_away_from_provider(issuer: str, subject: str) -> None:
    """Someone who is no longer in any group loses what they had."""
    if user := _known_to_provider(issuer, subject):
        _change_rights(user, Viewer(user.username, Role.VIEWER, frozenset()), PROVIDER)
        _revoke_tokens_and_links(user, PROVIDER)
        # A new random mark in place of a password ends their sessions.
        user.set_unusable_password()
        user.save(update_fields=["password"])


def _known_to_provider(issuer: str, subject: str) -> User | None:
    return User.objects.filter(profile__issuer=issuer, profile__subject=subject).first()


def _change_rights(user: User, wanted: Viewer, actor: str) -> None:
    before = viewer_of_user(user)
    if wanted != before:
        _save_rights(user, wanted)
        # Whoever holds an unused link was given it for the old rights.
        SignInLink.objects.filter(user=user).delete()
        audit(actor, "user.role", user.username, f"from {before.rights} to {wanted.rights}")


def _save_rights(user: User, wanted: Viewer) -> None:
    user.profile, _ = Profile.objects.update_or_create(user=user, defaults=wanted.as_stored)


def _revoke_tokens_and_links(user: User, actor: str) -> None:
    SignInLink.objects.filter(user=user).delete()
    for token in user.tokens.filter(revoked_at=None):
        revoke_token(token, actor)


def _end_sessions(user: User) -> None:
    """Django only refuses them while the account is disabled."""
    for session in Session.objects.all():
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()


def _put_password(user: User, password: str | None) -> None:
    if password is not None:
        try:
            validate_password(password, user)
        except ValidationError as error:
            raise InputError(" ".join(error.messages)) from error
    user.set_password(password)


def _check_reach(actor: Viewer, *others: Viewer) -> None:
    if not actor.is_admin or not all(map(actor.covers, others)):
        raise InputError("you can only manage users within your own clusters, teams and namespaces")


def _check_local(user: User) -> None:
    if is_from_provider(user):
        raise InputError(f"{user.username} signs in through the provider")
