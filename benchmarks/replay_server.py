"""Stands in for an API server that is too large to fill: paged, gzipped lists and resumable watches over TLS.

Every path prefix serves the same cluster, so one process can be a hundred. Lists always give its first state.
"""

import asyncio
import gzip
import ssl
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

import trustme
from aiohttp import web
from msgspec.json import decode, encode

from benchmarks import objects, surroundings
from benchmarks.objects import Json, stamp
from health.objects.node import NODE_LEASE
from workers.reading.list_pages import PAGE_SIZE

KEPT_ROUNDS = 50
REFUSED = "dial tcp {1}.{0}.svc:80: connect: connection refused".format(*objects.place_of(0))


class ReplayedCluster:
    def __init__(self, nodes: int, callers: int = 0) -> None:
        """The first workload is a database, which the next `callers` call."""
        self.callers = callers
        self.nodes, self.pods = nodes, nodes * objects.PODS_PER_NODE
        self.version = 1
        self.watch_seconds = 1.0
        self.dead: set[int] = set()
        self.died_at = ""
        self.sent: Counter[str] = Counter()
        self.changes: defaultdict[str, list[tuple[int, bytes]]] = defaultdict(list)
        self.generations: Counter[int] = Counter()
        self.next_pod, self.restarts = 0, 2
        self.waiting: set[asyncio.Event] = set()
        self.pages: dict[str, list[tuple[bytes, int]]] = {}
        self.makers = objects.makers(nodes) | surroundings.makers(nodes)
        for resource, (count, _) in self.makers.items():
            starts = range(0, count, PAGE_SIZE)
            self.pages[resource] = [
                self._page(
                    [self._make(resource, n) for n in range(start, min(count, start + PAGE_SIZE))],
                    page + 1 < len(starts) and page + 1,
                )
                for page, start in enumerate(starts)
            ]
        self._leases = ("", self._page([]))
        # Ahead of time, or the poll that first checks a quiet watch would wait for us. Pods are never quiet.
        for resource in self.pages.keys() - {"pods"}:
            for body, _ in self.pages[resource]:
                _only_metadata(body)

    def churn(self, share: float) -> None:
        """Of the changed pods, a third are deleted, a third are their replacements and a third become Ready anew."""
        self.changes["pods"] = self.changes["pods"][-round(self.pods * share * KEPT_ROUNDS) :]
        for _ in range(round(self.pods * share / 3)):
            replaced, flapping = self.next_pod, (self.next_pod + 1) % self.pods
            self.next_pod = (self.next_pod + 97) % self.pods
            self._change("pods", "DELETED", self._pod(replaced))
            self.generations[replaced] += 1
            self._change("pods", "ADDED", self._pod(replaced))
            changed = self._pod(flapping)
            changed["status"]["conditions"][2] = objects.condition("Ready", at=stamp())
            self._change("pods", "MODIFIED", changed)

    def kill(self, nodes: int) -> None:
        """Nodes of one zone, ten minutes after they died: their pods are stuck and the replacements fit nowhere."""
        self.dead, self.died_at = set(range(0, self.nodes, 3)[:nodes]), stamp(600)
        for number in self.dead:
            node = objects.node(number)
            node["status"]["conditions"][-1] = objects.condition("Ready", "Unknown", stamp(550))
            node["spec"]["taints"] = [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]
            self._change("nodes", "MODIFIED", node)
        for number in range(self.pods):
            if number % self.nodes in self.dead:
                stuck, waiting = self._pod(number), objects.pod(number, self.nodes, generation=-1)
                stuck["metadata"] |= {"deletionTimestamp": stamp(220), "deletionGracePeriodSeconds": 30}
                evicted = objects.condition("DisruptionTarget", at=stamp(250), reason="DeletionByTaintManager")
                stuck["status"]["conditions"][2:3] = [objects.condition("Ready", "False", stamp(550)), evicted]
                refusal = f"0/{self.nodes} nodes are available: {len(self.dead)} node(s) had untolerated taint(s)."
                unscheduled = objects.condition(
                    "PodScheduled", "False", stamp(250), reason="Unschedulable", message=refusal
                )
                waiting["status"] = {"phase": "Pending", "conditions": [unscheduled]}
                waiting["metadata"]["creationTimestamp"] = stamp(250)
                del waiting["spec"]["nodeName"]
                self._change("pods", "MODIFIED", stuck)
                self._change("pods", "ADDED", waiting)

    def crash(self, share: float) -> None:
        """That share of the pods of the database and its callers. With all, their workloads lose every replica."""
        workloads = range(self.callers + 1)
        self.restarts += 1
        for number in range(0, len(workloads) * objects.REPLICAS, round(1 / share)):
            seconds_ago, said = (90, "") if number < objects.REPLICAS else (70, REFUSED)
            seconds_ago = seconds_ago if share == 1 else 0
            self._change("pods", "MODIFIED", objects.crashing(self._pod(number), seconds_ago, self.restarts, said))
        for resource, number in product(("deployments", "replicasets"), workloads if share == 1 else ()):
            self._change(resource, "MODIFIED", objects.unavailable(self._make(resource, number)))

    async def control(self, request: web.Request) -> web.Response:
        orders = await request.json()
        self.watch_seconds = orders.get("watch_seconds", self.watch_seconds)
        if "churn" in orders:
            self.churn(orders["churn"])
        if orders.get("kill"):
            self.kill(orders["kill"])
        if "crash" in orders:
            self.crash(orders["crash"])
        for watch in self.waiting:
            watch.set()
        sent, self.sent = self.sent, Counter()
        return web.json_response(sent)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        self.sent["requests"] += 1
        resource = request.path.rpartition("/")[2]
        if resource == "metrics.k8s.io":
            raise web.HTTPNotFound
        if resource in ("version", "kube-node-lease"):
            return web.json_response({"gitVersion": "v1.34.3", "metadata": {"uid": "replayed"}})
        if "watch" in request.query:
            return await self._watch(request, resource)
        if request.query["limit"] == "1":
            return web.json_response({"metadata": {"resourceVersion": str(self.version)}})
        pages = (
            [self._lease_page()] if request.path == NODE_LEASE.path() else self.pages.get(resource) or [self._page([])]
        )
        body, size = pages[int(request.query.get("continue", 0))]
        if "as=PartialObjectMetadataList" in request.headers.get("Accept", ""):
            body, size = _only_metadata(body)
        self.sent.update(wire_bytes=len(body), json_bytes=size)
        return web.Response(body=body, headers={"Content-Encoding": "gzip"})

    async def _watch(self, request: web.Request, resource: str) -> web.StreamResponse:
        response = web.StreamResponse()
        await response.prepare(request)
        since, asked = int(request.query["resourceVersion"]), int(request.query["timeoutSeconds"])
        seconds = asked if asked > 1 else self.watch_seconds
        ends_at, ordered = time.monotonic() + seconds, asyncio.Event()
        self.waiting.add(ordered)
        with suppress(TimeoutError, ConnectionError):
            while True:
                ordered.clear()
                for version, line in [each for each in self.changes[resource] if each[0] > since]:
                    self.sent.update(wire_bytes=len(line), json_bytes=len(line))
                    await response.write(line)
                    since, ends_at = version, max(ends_at, time.monotonic() + self.watch_seconds)
                await asyncio.wait_for(ordered.wait(), ends_at - time.monotonic())
        self.waiting.remove(ordered)
        return response

    def _make(self, resource: str, number: int) -> Json:
        made = self.makers[resource][1](number)
        is_a_caller = resource in ("deployments", "replicasets") and 0 < number <= self.callers
        return objects.calling(made) if is_a_caller else made

    def _pod(self, number: int) -> Json:
        return objects.pod(number, self.nodes, self.generations[number])

    def _change(self, resource: str, kind: str, obj: Json) -> None:
        self.version += 1
        obj["metadata"]["resourceVersion"] = str(self.version)
        self.changes[resource].append((self.version, encode({"type": kind, "object": obj}) + b"\n"))

    def _lease_page(self) -> tuple[bytes, int]:
        if self._leases[0] != stamp():
            ages = [stamp(age) for age in range(10)]
            leases = [objects.lease(n, self.died_at if n in self.dead else ages[n % 10]) for n in range(self.nodes)]
            self._leases = (stamp(), self._page(leases))
        return self._leases[1]

    def _page(self, items: list[Json], following: int = 0) -> tuple[bytes, int]:
        body = encode({"metadata": {"resourceVersion": "1", "continue": str(following or "")}, "items": items})
        return gzip.compress(body, compresslevel=1), len(body)


@cache
def _only_metadata(page: bytes) -> tuple[bytes, int]:
    listed = decode(gzip.decompress(page))
    body = encode(listed | {"items": [{"metadata": item["metadata"]} for item in listed["items"]]})
    return gzip.compress(body, compresslevel=1), len(body)


def main(nodes: int, callers: int, port: int, authority_file: Path) -> None:
    cluster = ReplayedCluster(nodes, callers)
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(authority_file)
    app = web.Application()
    app.add_routes([web.post("/control", cluster.control), web.get("/{path:.*}", cluster.serve)])
    web.run_app(app, host="127.0.0.1", port=port, ssl_context=tls, backlog=2048, print=None, access_log=None)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
