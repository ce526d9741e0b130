"""Watch a release on a live cluster, and read more of the cluster only as its troubles call for it."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property

from health.engine.context import Context
from health.engine.finding_index import FindingIndex
from health.errors import InputError
from health.findings import Finding
from health.objects.kinds import SPECS
from health.objects.service import SERVICE
from health.objects.workloads import Job
from health.pods.log_tails import FailedRun, failed_run_in
from health.releases.judging import judged, unjudged
from health.releases.reach import complaints_in, first_kinds, kinds_around, namespaces_called
from health.releases.release import Release, Standing, Verdict
from health.releases.selection import Selection
from health.state.snapshot import Snapshot
from health.text.words import some_of
from workers.client.errors import ClusterError
from workers.reading.list_pages import list_pages
from workers.reading.logs import LogReader
from workers.reading.namespace_watch import NamespaceWatch
from workers.reading.namespaces import require_namespace
from workers.targets import Target


class ReleaseWatch:
    """Raises `ClusterError` if the cluster can't be read, and `InputError` if the workloads are not there."""

    def __init__(self, target: Target, selection: Selection, stable_for: timedelta) -> None:
        self.cluster = cluster = NamespaceWatch(target, selection.namespaces)
        self._logs, self._runs_read = LogReader(is_quiet=True), set[FailedRun]()
        self._kinds, self._has_looked = selection.kinds, False
        try:
            cluster.add_kinds(first_kinds(selection.kinds))
            # By labels, it makes do with the kinds that it may read.
            is_blind = all(kind in cluster.refusals for kind in selection.kinds)
            for kind in ("Pod", *(selection.kinds if selection.named or is_blind else ())):
                if kind in cluster.refusals:
                    raise cluster.refusals[kind]
            for name in selection.namespaces:
                if not cluster.snapshot.shows_namespace(name):
                    require_namespace(cluster.connection, name)
            workloads = selection.workloads_in(cluster.snapshot, cluster.now)
        except (ClusterError, InputError):
            cluster.close()
            raise
        self._releases = [Release(each, stable_for, selection.named.get(each.ref)) for each in workloads]

    def not_checked(self, *, is_healthy: bool) -> list[str]:
        """What could not be read matters to a healthy release only if a workload may be among it."""
        refused = [SPECS[kind].plural for kind in self.cluster.refusals if not is_healthy or kind in self._kinds]
        notes = [f"{some_of(refused, 12)} could not be read"] if refused else []
        return notes + ([self._logs.problem] if self._logs.problem and not is_healthy else [])

    def list_again(self) -> None:
        self.cluster.catch_up(list_again=set(first_kinds(self._kinds)) - {"Event"})

    def look(self) -> list[Standing]:
        """No verdict is given on less than could be read about it."""
        cluster = self.cluster
        if not self._has_looked:
            self._has_looked = True
            standings = self._standings(unjudged(cluster.snapshot, cluster.now, cluster.namespaces))
            if all(each.verdict is Verdict.HEALTHY for each in standings):
                return standings
        while True:
            context = judged(cluster.snapshot, cluster.now, cluster.namespaces)
            standings = self._standings(context)
            chains = [finding for each in standings if each.account for finding in each.account.chain]
            if not (self._read_logs(chains) | self._read_around(chains, context)):
                return standings

    def _standings(self, context: Context) -> list[Standing]:
        jobs = [job for each in self._releases if isinstance(job := context.snapshot.get(each.ref), Job)]
        return [release.look(context, jobs) for release in self._releases]

    def _read_logs(self, findings: Sequence[Finding]) -> bool:
        """Of each new crash, since the first may have been for another reason."""
        snapshot = self.cluster.snapshot
        runs = {run for each in findings if (run := failed_run_in(each, snapshot))} - self._runs_read
        self._runs_read |= runs
        logs = self._logs.read(self.cluster.connection, list(runs))
        snapshot.logs |= logs
        return bool(logs)

    def _read_around(self, findings: Sequence[Finding], context: Context) -> bool:
        has_kinds = self.cluster.add_kinds(kinds_around((each.ref for each in self._releases), findings, context))
        called = (namespaces_called(each, self._services) for each in complaints_in(findings, context))
        names = {*(name for some in called for name in some), *(each.backed_by for each in findings)}
        if is_wider := self.cluster.add_namespaces(names - {""}) or has_kinds:
            # A rule keeps some of its answers from look to look, and those were given on less.
            self.cluster.snapshot.findings = FindingIndex()
        return is_wider

    @cached_property
    def _services(self) -> Snapshot:
        """Of the whole cluster, once a program fails. A template keeps only hashes of the names that it calls."""
        services = Snapshot()
        try:
            for page in list_pages(self.cluster.connection, SERVICE):
                for service in page.objects:
                    services.put(service)
        except ClusterError as error:
            if error.status != 403:
                raise
            services.missing[SERVICE.kind] = str(error)
        return services
