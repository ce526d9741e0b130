"""The usage history."""

from datetime import UTC, datetime

import msgspec
from django.db import models

from health.usage.figures import FIGURES, Figures
from store.models.clusters import Cluster


class UsageStep(models.Model):
    """What one node, pool or workload used over `seconds`. There are millions, so each is kept small."""

    NAMESPACE_COLUMN = "namespace"

    cluster = models.ForeignKey(Cluster, models.CASCADE, db_index=False, related_name="+")
    kind = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    # In seconds since the epoch, on our clock.
    start = models.BigIntegerField()
    seconds = models.IntegerField()
    readings = models.IntegerField()
    # How often it has been merged into a longer step.
    tier = models.SmallIntegerField()
    body = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["name", "namespace"], name="usage_name"),
            models.Index(fields=["cluster", "tier", "start"], name="usage_age"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.name} at {self.at}"

    @classmethod
    def visible_given(cls, own: models.Q) -> models.Q:
        return own | models.Q(kind__in=("Node", "Pool"))

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(self.start, UTC)

    @property
    def figures(self) -> Figures:
        return unpacked(self.body)


def packed(figures: Figures) -> str:
    """A JSON list in the order of `FIGURES`: null, a mean and a peak, or one number for both."""
    pairs = [figures.get(name) for name in FIGURES]
    while pairs and pairs[-1] is None:
        pairs.pop()
    return msgspec.json.encode([pair[0] if pair and pair[0] == pair[1] else pair for pair in pairs]).decode()


def unpacked(body: str) -> Figures:
    entries = zip(FIGURES, msgspec.json.decode(body), strict=False)
    return {name: (each, each) if isinstance(each, int) else tuple(each) for name, each in entries if each is not None}
