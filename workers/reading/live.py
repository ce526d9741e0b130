"""Read a live cluster once, for a command."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from health.engine.diagnosis import diagnose
from health.pods.log_tails import unread_runs
from health.state.snapshot import Snapshot
from store.config import Config
from workers.client.errors import ClusterError
from workers.client.plain_kubeconfig import plain_target
from workers.following import Follower
from workers.reading.logs import LogReader
from workers.reading.namespaces import require_namespace
from workers.targets import Target, target_for

_MOST_LOGS = 30


def chosen_target(kubeconfig: str | None, context: str | None, config: Config) -> Target:
    """By a command's `--kubeconfig` and `--context`."""
    plain = None if config.clusters else plain_target(kubeconfig or "", context or "")
    return plain or target_for(context or "", config, kubeconfig or "")


def read_cluster(
    kubeconfig: str | None,
    context: str | None,
    config: Config,
    first_node: str = "",
    *,
    logs: bool = False,
    namespaces: Sequence[str] = (),
) -> tuple[Snapshot, datetime]:
    """Only a few kubelets are asked, so `first_node` names the one that matters."""
    target = chosen_target(kubeconfig, context, config)
    target = replace(target, namespaces=tuple(namespaces) or target.namespaces)
    target.endpoint()
    follower = Follower(target, config.policy_for(target.name, namespaces))
    try:
        follower.catch_up(first_node)
        snapshot = follower.snapshot
        snapshot.notes = follower.notes
        for name in namespaces:
            if not snapshot.shows_namespace(name):
                require_namespace(follower.connection, name)
        if logs or target.logs:
            findings = diagnose(snapshot, follower.now, follower.policy, skip_costly=True).findings
            runs, reader = unread_runs({finding.id: finding for finding in findings}, snapshot), LogReader()
            snapshot.logs = reader.read(follower.connection, list(islice(runs, _MOST_LOGS)))
            snapshot.missing |= {"logs": reader.problem} if reader.problem else {}
    except ClusterError as error:
        needs_a_hint = error.cause == "forbidden" and not target.namespaces
        hint = ". With rights in only some namespaces, use `check -n NAMESPACE`" if needs_a_hint else ""
        raise error.for_a_command(target.name, hint) from error
    finally:
        follower.close()
    return snapshot, follower.now
