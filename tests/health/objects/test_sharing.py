import pytest
from msgspec.structs import replace

from health.objects import sharing, template
from health.objects.decode import decode_object, encode_object
from tests.support.builders import manifest, typed


def pod(name, image="web:1", labels=None):
    containers = [{"name": "app", "image": image}]
    fields = manifest("Pod", name, spec={"containers": containers}, status={"containerStatuses": [{"name": "app"}]})
    fields["metadata"]["labels"] = labels or {"app": "web"}
    return typed(fields)


def revision(image, password="hunter2"):
    env = [{"name": "DB_HOST", "value": "db"}, {"name": "PASSWORD", "value": password}]
    containers = [{"name": "app", "image": image, "env": env}]
    return typed(manifest("ReplicaSet", "web", spec={"template": {"spec": {"containers": containers}}}))


def test_replicas_share_their_parts_in_whatever_order_they_come():
    first, other, second = pod("web-1"), pod("db-0", "db:1", {"app": "db"}), pod("web-2")

    assert first.spec.containers is second.spec.containers
    assert first.metadata.labels is second.metadata.labels
    assert first.spec.overhead is other.spec.overhead
    assert (other.spec.containers[0].image, other.metadata.labels) == ("db:1", {"app": "db"})


def test_replicas_with_labels_of_their_own_share_the_rest():
    first, second = (pod(name, labels={"name": name}) for name in ("db-0", "db-1"))

    assert first.metadata.annotations is second.metadata.annotations
    assert second.metadata.labels == {"name": "db-1"}


@pytest.mark.parametrize("pool_size", [0, 20_000])
def test_a_changed_copy_leaves_the_first_with_the_parts_that_it_had(monkeypatch, pool_size):
    monkeypatch.setattr(sharing, "POOL_SIZE", pool_size)
    first = pod("web-1", labels={"a": "1", "b": "2"})
    labels = first.metadata.labels
    pod("db-0")
    pod("web-2", labels={"b": "2", "a": "1"})

    replace(first, status=replace(first.status, phase="Failed"))

    assert first.metadata.labels is labels


def test_revisions_with_the_same_variables_are_searched_for_hosts_once(monkeypatch):
    asked = []
    monkeypatch.setattr(template, "_environments", {})
    monkeypatch.setattr(template, "hosts_in_variable", lambda name, value: asked.append(name) or [value])

    old, new, other = (
        each.spec.template.spec.containers[0]
        for each in (revision("web:1"), revision("web:2"), revision("web:2", "changed"))
    )

    assert asked == ["DB_HOST", "PASSWORD"] * 2
    assert old.env is new.env
    assert old.hosts == new.hosts != other.hosts
    assert "hunter2" not in repr(template._environments)


def test_a_stored_template_keeps_its_digests_and_hosts():
    read = revision("web:1")

    assert decode_object(type(read), encode_object(read)) == read
    assert read.spec.template.spec.containers[0].hosts
