"""Every way of saving one recorded capture gives the same snapshot."""

import codecs
import gzip
import json

import pytest
import yaml

from health.dumps.reader import read_dump
from health.dumps.unpacking import CHUNK
from health.objects.event import Event
from health.objects.kinds import KINDS, SPECS
from tests.support.builders import NOW, lease, manifest, node, pod, snapshot_of
from tests.support.command_line import kubectl_json, saved
from workers.demo.recordings import read_recording

ITEMS = [item for item in list(read_recording("healthy").values())[-1] if item["kind"] in KINDS]
AS_JSON = kubectl_json(*ITEMS)
DECOY = json.dumps({"apiVersion": "v1", **pod("only-in-a-log")}, indent=4)
LOGS = (
    "==== START logs for container app of pod shop/web ====\n"
    f'{DECOY}\n{{"cut": \n==== END logs for container other of pod shop/web ====\n'
    "no line break==== END logs for container app of pod shop/web ====\n"
)
NEW_EVENT_FIELDS = {
    "involvedObject": "regarding",
    "message": "note",
    "reportingComponent": "reportingController",
    "source": "deprecatedSource",
    "count": "deprecatedCount",
    "firstTimestamp": "deprecatedFirstTimestamp",
    "lastTimestamp": "deprecatedLastTimestamp",
}


def as_yaml(*documents):
    return yaml.dump_all(documents, Dumper=yaml.CSafeDumper)


def bare(item):
    return {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}


def api_lists():
    for object_type, path in ((spec.type, spec.path()) for spec in SPECS.values()):
        version = "/".join(path.split("/")[2:4]) if path.startswith("/apis") else "v1"
        items = [bare(item) for item in ITEMS if item["kind"] == object_type.kind]
        yield {"kind": f"{object_type.kind}List", "apiVersion": version, "items": items or None}


def in_new_event_api(item):
    renamed = {NEW_EVENT_FIELDS.get(key, key): value for key, value in item.items()}
    return renamed | {"apiVersion": "events.k8s.io/v1"} if item["kind"] == "Event" else item


def objects_in(snapshot):
    return {kind: dict(snapshot.all(object_type)) for kind, object_type in KINDS.items()}


def read(*paths):
    return read_dump([str(path) for path in paths], now=NOW)


FORMS = {
    "kubectl-json": lambda: AS_JSON,
    "kubectl-yaml": lambda: as_yaml(json.loads(AS_JSON)),
    "multi-document-yaml": lambda: "# saved by hand\n---\n" + as_yaml(*ITEMS) + "---\n",
    "yaml-in-a-markdown-fence": lambda: f"```yaml\n{as_yaml(*ITEMS)}```\n",
    "yaml-sequence": lambda: as_yaml(ITEMS),
    "api-lists-back-to-back": lambda: "".join(map(json.dumps, api_lists())),
    "one-object-a-line": lambda: "\n".join(map(json.dumps, ITEMS)),
    "retyped-kinds": lambda: kubectl_json(*(item | {"kind": item["kind"].lower()} for item in ITEMS)),
    "bare-array": lambda: json.dumps(ITEMS),
    "bare-array-with-no-kinds": lambda: json.dumps([bare(item) for item in ITEMS]),
    "new-event-api": lambda: kubectl_json(*map(in_new_event_api, ITEMS)),
    "cluster-info-dump": lambda: LOGS.join(json.dumps(each, indent=4) + "\n" for each in api_lists()),
    "cluster-info-dump-as-yaml": lambda: LOGS.join(as_yaml(each) for each in api_lists()),
    "terminal-capture": lambda: f'[me@box ~]$ kubectl get\nWarning: old API\n{AS_JSON}{{"level": "info", oops\n',
    "crlf": lambda: AS_JSON.replace("\n", "\r\n"),
    "utf-8-with-mark": lambda: AS_JSON.encode("utf-8-sig"),
    "two-marked-files-joined": lambda: AS_JSON.encode("utf-8-sig") * 2,
    "powershell": lambda: AS_JSON.replace("\n", "\r\n").encode("utf-16"),
    "powershell-yaml": lambda: as_yaml(*ITEMS).replace("\n", "\r\n").encode("utf-16"),
    "utf-16-big-endian": lambda: codecs.BOM_UTF16_BE + AS_JSON.encode("utf-16-be"),
    "utf-16-with-no-mark": lambda: AS_JSON.encode("utf-16-le"),
    "gzip": lambda: gzip.compress(AS_JSON.encode()),
    "gzip-of-utf-16": lambda: gzip.compress(AS_JSON.encode("utf-16")),
    "large-enough-to-be-mapped": lambda: AS_JSON + " " * CHUNK,
    "utf-16-over-several-chunks": lambda: (AS_JSON + " " * CHUNK + AS_JSON).encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_objects(form, tmp_path):
    content = FORMS[form]()
    (tmp_path / "dump").write_bytes(content if isinstance(content, bytes) else content.encode())

    snapshot = read(tmp_path / "dump").snapshot

    assert snapshot.all(Event)
    assert objects_in(snapshot) == objects_in(snapshot_of(*ITEMS))
    assert snapshot.unreadable == {}


def test_a_support_bundle_is_read_past_its_unrelated_files(tmp_path):
    longhorn_node = {"apiVersion": "longhorn.io/v1beta2", **manifest("Node", "not-a-node")}
    files = {f"resources/{each['kind']}/all.json": json.dumps(each) for each in api_lists()} | {
        "shop/web/logs.txt": DECOY,
        "shop/web/app.log": DECOY,
        "version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\n",
        "analysis.json": '[{"name": "check", "severity": "debug"}]',
        "errors.json": '["forbidden"]',
        "broken.json": '{"disk": ',
        "empty.json": "",
        "binary.json": "\0\0\0\0",
        "longhorn.json": kubectl_json(longhorn_node),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "loop").symlink_to(tmp_path)

    dump = read(tmp_path)

    assert objects_in(dump.snapshot) == objects_in(snapshot_of(*ITEMS))
    assert any("broken.json" in note for note in dump.notes)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "newer",
    [
        pytest.param({"resourceVersion": "100"}, id="later-version"),
        pytest.param({"resourceVersion": "5", "creationTimestamp": "2030-01-01T00:00:00Z"}, id="recreated"),
    ],
)
def test_of_one_object_given_twice_the_newer_is_kept(newer, order, tmp_path):
    versions = [pod(node="old", metadata={"resourceVersion": "99"}), pod(node="new", metadata=newer)]

    assert read(saved(tmp_path, *versions[::order])).snapshot.pods["shop/web-1"].node == "new"


def test_absent_kinds_are_missing_but_an_empty_typed_list_is_known(tmp_path):
    election = lease("controller") | {"metadata": {"name": "controller", "namespace": "kube-system"}}
    (tmp_path / "pods.json").write_text(kubectl_json(kind="PodList"))

    snapshot = read(saved(tmp_path, node(), election), tmp_path / "pods.json").snapshot

    assert snapshot.missing.keys() == KINDS.keys() - {"Node", "Pod", "LeaderLease"}
    assert snapshot.missing["Lease"] == "no Leases in the input"
    assert list(snapshot.all(KINDS["Lease"])) == ["kube-system/controller"]


def test_an_unreadable_object_is_counted_and_named(tmp_path):
    dump = read(saved(tmp_path, pod("good"), pod("bad", spec={"containers": 7}), "junk"))

    assert list(dump.snapshot.pods) == ["shop/good"]
    assert dump.snapshot.unreadable == {"Pod": 1, "item": 1}
    assert "dump.json, item 2" in dump.notes[0]
    assert "spec.containers" in dump.notes[0]


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59-14:00"])
def test_a_placeholder_time_is_no_time(time, tmp_path):
    item = pod(metadata={"deletionTimestamp": time}, status={"message": f'at "{time}"'})

    read_back = read(saved(tmp_path, item)).snapshot.pods["shop/web-1"]

    assert (read_back.is_terminating, read_back.status.message) == (False, f'at "{time}"')


def test_yaml_anchors_and_merges_are_followed(tmp_path):
    (tmp_path / "pods.yaml").write_text(
        "---\n- &first {kind: Pod, metadata: {name: a, labels: {on: '1'}}, spec: {nodeName: worker-1}}\n"
        "- {<<: *first, metadata: {name: b}}\n"
    )

    pods = read(tmp_path / "pods.yaml").snapshot.pods

    assert {key: each.node for key, each in pods.items()} == {"a": "worker-1", "b": "worker-1"}
    assert pods["a"].metadata.labels == {"on": "1"}


def test_progress_is_reported(tmp_path):
    path, seen = saved(tmp_path, *(pod(f"web-{number}") for number in range(512))), []

    read_dump([str(path)], now=NOW, progress=lambda name, done: seen.append((name, done)))

    assert (str(path), "50%") in seen


def test_a_dump_that_is_not_utf8_is_read_with_a_word_about_it(tmp_path):
    text = "\n".join(
        json.dumps(item | {"note": "ö" * (place == 2)}, ensure_ascii=False) for place, item in enumerate(ITEMS)
    )
    (tmp_path / "clean").write_text(text, "utf-8")
    (tmp_path / "windows").write_text(text, "cp1252")

    clean, windows = read(tmp_path / "clean"), read(tmp_path / "windows")

    assert objects_in(windows.snapshot) == objects_in(clean.snapshot)
    (note,) = set(windows.notes) - set(clean.notes)
    assert "windows, line 3: it is not UTF-8" in note
