from datetime import timedelta

import pytest

from store.accounts.viewer import COMMAND_LINE
from store.models import ChangeRecord, Cluster
from store.queries.changes import changes_before
from store.queries.viewpoint import Viewpoint
from tests.support.builders import NOW, findings_in, owned_by, snapshot_of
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
