"""Go on watching the cluster of `release_contents` in an upgraded database, and print what is announced."""

import json
import os
from collections import defaultdict
from pathlib import Path

from kubevitals.runtime.startup import start_django


def regrouped_differently():
    """The open findings whose stored group is not the one that a diagnosis would give them."""
    from health.engine.finding_index import FindingIndex
    from health.engine.grouping import form_groups
    from health.rules.catalogue import RULES
    from store.models import FindingVersion

    by_cluster = defaultdict(list)
    for row in FindingVersion.objects.filter(valid_to=None, resolved_at=None).select_related("cluster"):
        by_cluster[row.cluster.name].append(row.as_finding())
    advice = {rule.id for rule in RULES.values() if rule.costly}
    different = []
    for cluster, findings in by_cluster.items():
        form_groups(cluster, fresh := FindingIndex(findings), {}, advice)
        different += [stored.summary for stored in findings if stored != fresh.by_id[stored.id]]
    return different


def announcements():
    from alerts.models import IncidentRecord, Message
    from store.models import Cluster, FindingVersion
    from tests.support.alerting import World
    from tests.support.builders import NOW

    # Nothing polls the other cluster here, which would be mailed.
    Cluster.objects.filter(name="staging").delete()
    cluster, world = Cluster.objects.get(name="prod"), World(Path(os.environ["KUBEVITALS_CONFIG"]))
    world.clock_error = -cluster.clock_offset_seconds
    world.seconds = round((cluster.polled_at - NOW).total_seconds() - world.clock_error) + 10
    dead = world.add_nodes(4)[-1]
    down = FindingVersion.objects.filter(name=dead, rule="node-down").last()
    world.dead[dead] = (down.since - NOW).total_seconds()
    seen = {
        "incident has its findings' group": IncidentRecord.objects.get(cluster=cluster, ended_at=None).group
        == down.group
    }
    for step in ("still dead", "revived"):
        latest = Message.objects.order_by("pk").last().pk
        world.run(150)
        seen[step] = [[each.kind, bool(each.references)] for each in Message.objects.filter(pk__gt=latest)]
        world.dead.clear()
    return seen


if __name__ == "__main__":
    start_django()
    print(json.dumps({"regrouped": regrouped_differently()} | announcements()))
