"""One-time sign-in links."""

import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from store.accounts.new_user import save_new_user, user_named_like
from store.accounts.viewer import COMMAND_LINE, Viewer, digest_of
from store.models import Role, SignInLink

LINK_LIFE = timedelta(hours=1)


def create_sign_in_secret(username: str = "admin") -> str:
    """For a one-time link. A user who doesn't exist yet is made an admin with no password."""
    user = user_named_like(username)
    if user is None:
        user = User(username=User.normalize_username(username))
        user.set_unusable_password()
        save_new_user(user, Viewer(username, Role.ADMIN), COMMAND_LINE)
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.filter(expires_at__lt=timezone.now()).delete()
    SignInLink.objects.create(user=user, digest=digest_of(secret), expires_at=timezone.now() + LINK_LIFE)
    return secret


def redeem_sign_in_secret(secret: str) -> User | None:
    links = SignInLink.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now())
    link = links.select_related("user").first()
    # Of two requests with the same link, only one deletes it.
    return link.user if link and links.delete()[0] and link.user.is_active else None
