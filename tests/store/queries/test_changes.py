from datetime import timedelta

import pytest
from msgspec.structs import replace

from health.state.absorb import Change, KindUpdate, absorb
from store.accounts.viewer import COMMAND_LINE
from store.models import ChangeRecord, Cluster
from store.polls.change_ledger import write_changes
from store.queries.changes import ChangeFilter, changes_before
from store.queries.viewpoint import Viewpoint
from tests.support.builders import NOW, ago, findings_in, manifest, node, owned_by, snapshot_of, typed
from tests.support.storage_builders import claim, claimant
from tests.support.stored import store_poll

# Each change to a Deployment: its topic, and how many seconds before the fault it was made.
CASES = {
    "a new image": ([("image", 60), ("revision", 60)], [("image", 60)]),
    "seen by two polls": ([("env", 200), ("revision", 80)], [("env", 200)]),
    "too far apart to be one rollout": ([("env", 201), ("revision", 80)], [("env", 201), ("revision", 80)]),
    "a rollout of which nothing else is known": ([("revision", 60)], [("revision", 60)]),
    "scaling makes no revision": ([("replicas", 70), ("revision", 60)], [("revision", 60), ("replicas", 70)]),
    "a second rollout": ([("image", 90), ("revision", 90), ("revision", 60)], [("image", 90), ("revision", 60)]),
}


@pytest.mark.parametrize(("made", "shown"), CASES.values(), ids=CASES)
def test_a_revisions_number_is_shown_only_for_lack_of_a_real_change(db, made, shown):
    store_poll()
    web = {"cluster": Cluster.objects.get(), "kind": "Deployment", "namespace": "shop", "name": "web", "steps": 1}
    for topic, seconds in made:
        ChangeRecord.objects.create(at=NOW - timedelta(seconds=seconds), recorded_at=NOW, topic=topic, **web)
    findings = findings_in(snapshot_of(claimant(metadata=owned_by("Deployment", "web")), claim()))

    changes = changes_before(Viewpoint(COMMAND_LINE), list(findings.values()), NOW)

    assert [(change.topic, (NOW - change.at).seconds) for change in changes] == shown
    assert Viewpoint(COMMAND_LINE).changes().count() == len(made)


def budget(uid, made):
    return manifest("PodDisruptionBudget", "web", "shop", metadata={"uid": uid, "creationTimestamp": ago(-made)})


CORDONED = node(spec={"unschedulable": True})
# What there was, what the next poll 10 s later is told, and the changes in the order in which they were made.
IN_ONE_POLL = {
    "a drain and an uncordon": (
        node(),
        KindUpdate("Node", changes=[Change(typed(CORDONED)), Change(typed(node()))]),
        ["cordoned changed from no to yes", "cordoned changed from yes to no"],
    ),
    "a budget made anew": (
        budget("a", -99),
        KindUpdate(
            "PodDisruptionBudget", changes=[Change(typed(budget("a", -99)), True), Change(typed(budget("b", 4)))]
        ),
        ["deleted", "created"],
    ),
    "the same, found by a relist after a watch fell behind": (
        budget("a", -99),
        KindUpdate("PodDisruptionBudget", [typed(budget("b", -4))]),
        ["deleted", "created"],
    ),
}


@pytest.mark.parametrize(("before", "update", "made"), IN_ONE_POLL.values(), ids=IN_ONE_POLL)
def test_changes_seen_in_one_poll_keep_their_order(db, before, update, made):
    store_poll()
    later, viewpoint = NOW + timedelta(seconds=10), Viewpoint(COMMAND_LINE)
    write_changes(Cluster.objects.get().pk, absorb(snapshot_of(before), [update], later).changes, later)
    [finding, *_] = findings_in(snapshot_of(claimant(), claim())).values()

    just_before = changes_before(viewpoint, [replace(finding, **typed(before).ref._asdict())], later)

    oldest_first = ChangeFilter({"ordering": "at"}, viewpoint.changes()).filtered()
    for changes in (list(viewpoint.changes())[::-1], oldest_first, just_before):
        assert [change.description for change in changes] == made
