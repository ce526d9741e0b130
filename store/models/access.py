"""Who may see and do what."""

from django.conf import settings
from django.db import models
from django.utils import timezone


class Role(models.TextChoices):
    """Each includes the ones before it."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class Grant(models.Model):
    role = models.TextField(choices=Role, default=Role.VIEWER)
    # Cluster names; null for all.
    clusters = models.JSONField(null=True, blank=True)
    # Names and globs; null for all, and so never null beside a team.
    namespaces = models.JSONField(null=True, blank=True)
    teams = models.JSONField(default=list, db_default=[], blank=True)

    class Meta:
        abstract = True


class Profile(Grant):
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="profile")
    # Who an OIDC provider says this is. Both are empty for a local account.
    issuer = models.TextField(default="")
    subject = models.TextField(default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], condition=~models.Q(issuer=""), name="one_identity")
        ]

    def __str__(self) -> str:
        return f"{self.user} ({self.role})"


class Token(Grant):
    name = models.TextField()
    # SHA-256 of the token. It is random, so a slow hash would add nothing.
    digest = models.TextField(unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    created_by = models.TextField(default="")
    # A token can do no more than its owner can now. Those made on the command line have none.
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="tokens")
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    used_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class SignInLink(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    digest = models.TextField(unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"sign-in link for {self.user}"


class FormReceipt(models.Model):
    """A form that was sent, so that a reload or a second click doesn't do it again."""

    digest = models.TextField(primary_key=True)
    at = models.DateTimeField(default=timezone.now, db_index=True)
    # Where a repeat is led. Empty until the first has been answered.
    next_page = models.TextField(default="")

    def __str__(self) -> str:
        return f"form sent at {self.at}"


class AuditRecord(models.Model):
    at = models.DateTimeField(default=timezone.now, db_index=True)
    actor = models.TextField()
    # Such as `token.create` or `silence.end`.
    action = models.TextField()
    target = models.TextField()
    detail = models.TextField(default="")

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.target}"
