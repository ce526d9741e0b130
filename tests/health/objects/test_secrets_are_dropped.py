import json

import msgspec
import pytest

from health.objects.decode import decode_object, encode_object
from health.objects.kinds import KINDS
from tests.support.builders import event, manifest, pod, typed
from tests.support.pod_builders import exited

SECRET = "hunter2"
CONTAINER = {
    "name": "app",
    "env": [{"name": "PASSWORD", "value": SECRET}],
    "command": ["run", SECRET],
    "args": [f"--token={SECRET}"],
    "livenessProbe": {"exec": {"command": ["check", SECRET]}},
    "readinessProbe": {"httpGet": {"port": 80, "path": f"/?key={SECRET}", "httpHeaders": [{"value": SECRET}]}},
    "lifecycle": {"preStop": {"exec": {"command": [SECRET]}}},
}
SPEC = {"containers": [CONTAINER], "initContainers": [CONTAINER], "ephemeralContainers": [CONTAINER]}
ANNOTATIONS = {"kubectl.kubernetes.io/last-applied-configuration": SECRET, "kubevitals/ignore": "probe-risk"}


@pytest.mark.parametrize("odd_field", [pytest.param({}, id="well-formed"), pytest.param({"labels": None}, id="nulls")])
@pytest.mark.parametrize("kind", KINDS)
def test_env_commands_and_annotations_do_not_survive(kind, odd_field):
    item = manifest(
        kind,
        "web",
        "shop",
        metadata={"annotations": ANNOTATIONS, **odd_field},
        spec=SPEC | {"template": {"spec": SPEC}, "jobTemplate": {"spec": {"template": {"spec": SPEC}}}},
        data={"spec": {"template": {"spec": SPEC}}},
        status={"containerStatuses": [{"name": "app", "lastState": exited(5, message=f"password={SECRET}")}]},
    )

    decoded = decode_object(KINDS[kind], json.dumps(item))
    stored = encode_object(decoded).decode()

    assert SECRET not in stored + repr(decoded)
    assert "probe-risk" in stored
    assert decode_object(KINDS[kind], stored) == decoded


@pytest.mark.parametrize(
    "message",
    [
        pytest.param('Liveness probe failed: command timed out: "check -p hunter2" timed out after 1s', id="probe"),
        pytest.param('Readiness probe failed: command "check -p hunter2" timed out', id="older-probe"),
        pytest.param(
            'Exec lifecycle hook ([stop hunter2]) for Container "app" failed - '
            "error: command 'stop hunter2' exited with 1",
            id="hook",
        ),
    ],
)
def test_a_command_that_an_event_quotes_is_dropped(message):
    kept = typed(event(pod(), "Unhealthy", message)).message

    assert "hunter2" not in kept
    assert kept.replace("…", "").split()[-1] == message.split()[-1]


def with_every_message(shape, text):
    """JSON for `shape` that has `text` in every field named `message`, at any depth. None if it has no such field."""
    match shape:
        case msgspec.inspect.StructType(fields=fields):
            inner = {f.encode_name: text if f.name == "message" else with_every_message(f.type, text) for f in fields}
            return {name: value for name, value in inner.items() if value} or None
        case msgspec.inspect.UnionType(types=types):
            return next(filter(None, (with_every_message(each, text) for each in types)), None)
        case msgspec.inspect.VarTupleType(item_type=item_type):
            return [item] if (item := with_every_message(item_type, text)) else None


def test_every_message_of_every_kind_is_masked_as_it_is_read():
    having_messages = set()
    for kind, struct in KINDS.items():
        fields = with_every_message(msgspec.inspect.type_info(struct), f"amqp://app:{SECRET}@mq") or {}
        item = json.dumps(fields | {"metadata": {"name": "web"}})

        stored = encode_object(decode_object(struct, item)).decode()

        assert (kind, stored.count("amqp://app:***@mq"), SECRET in stored) == (kind, item.count(SECRET), False)
        having_messages |= {kind} if fields else set()
    assert having_messages >= {"Pod", "Node", "Event", "Job", "VolumeAttachment"}
