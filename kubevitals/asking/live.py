"""A live cluster: all of it if the kubeconfig may read that, and else a few namespaces at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from health.engine.diagnosis import Diagnosis
from health.explain.builder import findings_for, page_about
from health.explain.naming import NoSuchObjectError, Question
from health.explain.page import Page
from health.explain.snapshot_records import SnapshotRecords
from health.objects.custom_kinds import is_custom
from health.wordings.hosts import addresses_in, service_names
from store.config.file import load_config
from workers.client.errors import ClusterError
from workers.following import Follower
from workers.reading.live import chosen_target

# Questions that come together are answered from one look.
FRESH_FOR_SECONDS = 2
# Nothing in another namespace can make an alarm of these while their pods are well.
_WELL_BY_THEMSELVES = ("Pod", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob")
_MOST_FOLLOWERS = 8
_MOST_NAMESPACES = 5


class LiveCluster:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._config = load_config()
        self._target = chosen_target(kubeconfig, context, self._config)
        self.name = self._target.name
        self.default_namespace = self._target.endpoint().namespace
        # By their namespaces, which are none for the whole cluster, each with when it last looked.
        self._followers: dict[tuple[str, ...], tuple[Follower, float]] = {}

    def records(self, namespace: str = "", node: str = "") -> SnapshotRecords:
        """Of the whole cluster or, if that is forbidden, of this namespace."""
        with self._errors_explained():
            follower = self._widest(namespace, node)
            diagnosis = follower.diagnosis()
        if read := follower.target.namespaces:
            diagnosis.not_checked.insert(0, f"no namespace was read but {', '.join(read)}")
        return _records_of(follower, diagnosis)

    def page(self, question: Question) -> Page:
        ref = question.checked().built_in
        with self._errors_explained():
            # A large cluster takes long to list, and is needed only to follow a trouble.
            if ref and ref.kind in _WELL_BY_THEMSELVES and () not in self._followers:
                with suppress(NoSuchObjectError):
                    narrow = self._current((ref.namespace,))
                    page = page_about(question, _records_of(narrow, narrow.diagnosis()))
                    if page.health == "healthy" and (ref.kind == "Pod" or any(narrow.snapshot.pods_of(ref))):
                        return page
            namespace = question.name if ref and ref.kind == "Namespace" else question.namespace
            follower = self._widest(namespace, question.name if ref and ref.kind == "Node" else "")
            try:
                page = _page_with_logs(question, follower)
            except NoSuchObjectError:
                if not (is_custom(question.kind) and follower.also_reads(question.kind)):
                    raise
                follower.catch_up()
                return _page_with_logs(question, follower)
            # With rights in only some namespaces, errors say where else to look.
            while 0 < len(read := follower.target.namespaces) < _MOST_NAMESPACES:
                named = [each for each in _namespaces_named(page) if each not in read][:_MOST_NAMESPACES]
                if not (more := tuple(filter(follower.may_read, named))):
                    break
                follower = self._current((*read, *more))
                page = _page_with_logs(question, follower)
            return page

    def close(self) -> None:
        for follower, _ in self._followers.values():
            follower.close()

    def _widest(self, namespace: str, node: str) -> Follower:
        if namespace and self._target.namespaces and namespace not in self._target.namespaces:
            return self._current((namespace,), node)
        try:
            return self._current((), node)
        except ClusterError as error:
            if error.cause != "forbidden":
                raise
            refusal = error
        try:
            return self._current((namespace or self.default_namespace,), node)
        except ClusterError as error:
            if namespace or error.cause != "forbidden":
                raise
        # Nobody asked about the default namespace.
        raise ClusterError("forbidden", f"{refusal}. Ask about what is in a namespace that you may read")

    def _current(self, namespaces: tuple[str, ...], node: str = "") -> Follower:
        follower, looked_at = self._followers.pop(namespaces, None) or (self._new_follower(namespaces), None)
        try:
            if looked_at is None or time.monotonic() - looked_at > FRESH_FOR_SECONDS:
                follower.catch_up(node)
                looked_at = time.monotonic()
        finally:
            if looked_at is None:
                follower.close()
            else:
                self._followers[namespaces] = follower, looked_at
        if len(self._followers) > _MOST_FOLLOWERS:
            self._followers.pop(next(iter(self._followers)))[0].close()
        return follower

    def _new_follower(self, namespaces: tuple[str, ...]) -> Follower:
        target = replace(self._target, namespaces=namespaces or self._target.namespaces)
        return Follower(target, self._config.policy_for(target.name, target.namespaces))

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except ClusterError as error:
            raise error.for_a_command(self._target.name) from error


def _records_of(follower: Follower, diagnosis: Diagnosis) -> SnapshotRecords:
    snapshot, notes, changes = follower.snapshot, follower.notes, list(follower.changes)
    return SnapshotRecords(snapshot, diagnosis, follower.now, follower.policy, notes, changes, follower.first_look)


def _page_with_logs(question: Question, follower: Follower) -> Page:
    diagnosis = follower.diagnosis(lambda first: findings_for(question, _records_of(follower, first)))
    return page_about(question, _records_of(follower, diagnosis))


def _namespaces_named(page: Page) -> list[str]:
    """By the addresses in its errors, such as `db.data:5432`."""
    texts = [line for each in (*page.findings, *page.causes) for line in each.finding.evidence]
    texts += [line.plain for each in page.causes for line in each.evidence]
    texts += [line for log in page.logs for line in log.lines]
    hosts = (each.host for text in texts for each in addresses_in(text) if each.is_surely_one)
    return sorted({name.partition(".")[2] for host in hosts for name in service_names(host)} - {""})
