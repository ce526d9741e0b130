"""Silences."""

from dataclasses import fields
from datetime import datetime

from django.db import models
from django.db.models import QuerySet

from alerts.deciding.matching import Matchers


class Silence(models.Model):
    # A name, or empty for all.
    cluster = models.TextField(blank=True)
    namespace = models.TextField(blank=True)
    name = models.TextField(blank=True)
    node = models.TextField(blank=True)
    rule = models.TextField(blank=True)
    severity = models.TextField(blank=True)
    labels = models.JSONField(default=dict, blank=True)
    group = models.TextField(blank=True, default="", db_default="")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField(db_index=True)
    author = models.TextField()
    reason = models.TextField()
    # Ended by hand. Unlike `ends_at`, this holds when our clock is put back.
    is_cancelled = models.BooleanField(default=False)

    def __str__(self) -> str:
        names = [field.name for field in fields(Matchers) if field.name != "labels"]
        given = [f"{name}={value}" for name in names if (value := getattr(self, name))]
        return ", ".join(given + [f"label {key}={value}" for key, value in self.labels.items()])

    @property
    def matchers(self) -> Matchers:
        return Matchers(**{field.name: getattr(self, field.name) for field in fields(Matchers)})

    def state_at(self, now: datetime) -> str:
        if self.is_cancelled or self.ends_at <= now:
            return "ended"
        return "active" if self.starts_at <= now else "scheduled"


def silences_in_force(now: datetime, among: QuerySet[Silence] | None = None) -> list[Silence]:
    silences = Silence.objects.order_by("pk") if among is None else among
    return list(silences.filter(starts_at__lte=now, ends_at__gt=now, is_cancelled=False))
