"""Silences."""

from collections.abc import Iterator
from dataclasses import fields
from datetime import datetime
from functools import cached_property

import msgspec
from django.db import models

from alerts.deciding.matching import Matchers
from store.config.hours import Hours
from store.queries.parameters import TimeRange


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
    # If it repeats, the keys of `Hours`. It is then in force only at those times.
    hours = models.JSONField(null=True, blank=True)
    author = models.TextField()
    reason = models.TextField()
    # Ended by hand. Unlike `ends_at`, this holds when our clock is put back.
    is_cancelled = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.matchers_in_words()

    def matchers_in_words(self, but: str = "") -> str:
        names = [field.name for field in fields(Matchers) if field.name not in ("labels", but)]
        given = [f"{name}={value}" for name in names if (value := getattr(self, name))]
        return ", ".join(given + [f"label {key}={value}" for key, value in self.labels.items()])

    @property
    def matchers(self) -> Matchers:
        return Matchers(**{field.name: getattr(self, field.name) for field in fields(Matchers)})

    @cached_property
    def repeats(self) -> Hours | None:
        try:
            return msgspec.convert(self.hours, Hours) if self.hours else None
        except msgspec.ValidationError:
            # This machine may lack the time zone. That must not stop alerting, so the silence has no windows here.
            return None

    def windows(self, after: datetime) -> Iterator[TimeRange]:
        """The unbroken times in which it is or was in force, from the one that ends after `after`."""
        after = max(after, self.starts_at)
        if after >= self.ends_at or (self.hours and not self.repeats):
            return
        spans = self.repeats.spans(after) if self.repeats else iter([(self.starts_at, self.ends_at)])
        start, end = next(spans)
        while start < self.ends_at:
            following = next(spans, (self.ends_at, self.ends_at))
            # Whole days in a row are one window.
            if following[0] <= end < self.ends_at:
                end = following[1]
                continue
            yield TimeRange(max(start, self.starts_at), min(end, self.ends_at))
            start, end = following

    def window_at(self, now: datetime) -> TimeRange | None:
        """The one that it is in, or else the next. None once it has ended."""
        return None if self.is_cancelled else next(self.windows(now), None)

    def state_at(self, now: datetime) -> str:
        window = self.window_at(now)
        return "ended" if window is None else "active" if window.start <= now else "scheduled"


def silences_in_force(now: datetime) -> list[Silence]:
    begun = Silence.objects.filter(starts_at__lte=now, ends_at__gt=now).order_by("pk")
    return [silence for silence in begun if silence.state_at(now) == "active"]
