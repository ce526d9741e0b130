"""Questions to the ledger of changes."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from health.engine.chain import link_subject
from health.engine.grouping import roots_of
from health.engine.troubles import Trouble
from health.findings import Finding
from health.objects.meta import Ref
from health.workloads.differences import TEMPLATE_TOPICS
from store.models import ChangeRecord
from store.models.findings import FindingVersion
from store.models.versions import CURRENT
from store.queries import typos
from store.queries.filter_types import AnyOf, OfTeam, Ordering, Search, StrictFilterSet, Time
from store.queries.viewpoint import Viewpoint

JUST_BEFORE = timedelta(minutes=30)
# A change that names no time of its own is dated to the poll that saw it, which can be after the fault that it caused.
_SEEN_LATE = timedelta(seconds=15)
# An edit and the revision that it makes may be seen by different polls.
_ONE_ROLLOUT = timedelta(minutes=2)
_MOST_OBJECTS = 500
_MOST_READ = 1000
# These only accompany another change, or rarely break anything.
_MINOR_TOPICS = ("revision", "cause", "labels")
# Of a node that a failing pod merely runs on. That it joined or was cordoned does nothing to a pod.
_FELT_BY_PODS = ("version", "reboot", "taint")
_ITS_NODE = 2


class ChangeFilter(StrictFilterSet):
    search = Search(names=["name", "namespace"], texts=["field", "old", "new", "by", "change_cause"])
    kind = AnyOf(check=typos.as_kind, help_text="The object's kind, such as `Deployment`.")
    namespace = AnyOf(check=typos.as_namespace, help_text="The namespace.")
    team = OfTeam()
    name = AnyOf(help_text="The object's name.")
    field = AnyOf(help_text="What changed, such as `image`.")
    topic = AnyOf(check=typos.as_topic, help_text="The sort of change, such as `env`.")
    by = AnyOf(help_text="The field manager.")
    since = Time("at", "gte", help_text="Leave out those before")
    until = Time("at", "lte", help_text="Leave out those after")
    ordering = Ordering("at", "kind", "namespace", "name", "field", "by")


def changes_before(viewpoint: Viewpoint, findings: Sequence[Finding], began: datetime) -> list[ChangeRecord]:
    """What changed on the findings' objects just before, the most relevant first. The first finding leads.

    A symptom of another workload's fault is passed over: a reader would take its harmless release for the cause.
    """
    suspects = _suspects_among(findings[:_MOST_OBJECTS])
    return changes_on(viewpoint, suspects, began - JUST_BEFORE, began + _SEEN_LATE) if suspects else []


def _may_be_its_doing(root: Finding, symptom: Finding) -> bool:
    """A release can fill a node or a quota, or name a Secret that isn't there. It can't stop another workload."""
    if root.ref == symptom.ref:
        return True
    is_another = link_subject(root) == root.workload != symptom.workload or root.trouble is Trouble.KUBELET_AWAY
    return root.namespace in ("", symptom.namespace) and not is_another


def _suspects_among(findings: Sequence[Finding]) -> Sequence[Finding]:
    """Roots are read only as far up as they can matter. They are read whoever asks, and must not be shown."""
    known, asked = {finding.id: finding for finding in findings}, {None, *(finding.id for finding in findings)}
    suspects = [each for each in findings if _may_be_its_doing(findings[0], each)]
    while True:
        chains = [(each, roots_of(each, known)) for each in suspects]
        chains = [(each, roots) for each, roots in chains if all(_may_be_its_doing(root, each) for root in roots)]
        suspects = [each for each, _ in chains]
        wanted = {(roots[-1] if roots else each).caused_by for each, roots in chains} - asked
        if not wanted:
            return suspects
        asked |= wanted
        rows = FindingVersion.objects.filter(CURRENT, finding_id__in=wanted).defer("evidence", "remedy", "facts")
        known |= {root.finding_id: root.as_subject() for root in rows}


def changes_on(viewpoint: Viewpoint, findings: Sequence[Finding], start: datetime, end: datetime) -> list[ChangeRecord]:
    """The times are on the cluster's clock."""
    distances: dict[Ref, int] = {}
    for position, finding in enumerate(findings[:_MOST_OBJECTS]):
        own = 1 if position else 0
        for ref, distance in ((finding.ref, own), (finding.workload, own), (Ref("Node", "", finding.node), _ITS_NODE)):
            if ref and ref.name and ref.kind != "Pod":
                distances[ref] = min(distance, distances.get(ref, distance))
    named = viewpoint.changes().filter(name__in={ref.name for ref in distances}, at__range=(start, end))

    def could_matter(change: ChangeRecord) -> bool:
        distance = distances.get(change.as_entry().ref)
        return distance is not None and (distance < _ITS_NODE or change.topic in _FELT_BY_PODS)

    changes = list(filter(could_matter, named[:_MOST_READ]))
    latest = {_episode(change): change.at for change in reversed(changes)}

    def relevance(change: ChangeRecord) -> tuple[object, ...]:
        entry, episode = change.as_entry(), _episode(change)
        is_minor = entry.topic in _MINOR_TOPICS or entry.is_automatic_scaling
        return is_minor, distances[entry.ref], -latest[episode].timestamp(), entry.ref, change.at, change.pk

    return sorted(_without_explained_revisions(changes), key=relevance)


def _episode(change: ChangeRecord) -> tuple[object, ...]:
    """Such as a cordon and an uncordon that one poll saw. They stay together, in the order in which they were made."""
    return change.kind, change.namespace, change.name, change.topic, change.recorded_at


def _without_explained_revisions(changes: list[ChangeRecord]) -> list[ChangeRecord]:
    """A new revision's number is worth showing only if nothing else says that there was a rollout."""
    revisions = defaultdict(list)
    for change in changes:
        if change.topic == "revision":
            revisions[change.as_entry().ref].append(change)
    explained = set()
    for edit in changes:
        if edit.topic in TEMPLATE_TOPICS and (made := revisions.get(edit.as_entry().ref)):
            gap, nearest = min((abs(each.at - edit.at), each.pk) for each in made)
            if gap <= _ONE_ROLLOUT:
                explained.add(nearest)
    return [change for change in changes if change.pk not in explained]
