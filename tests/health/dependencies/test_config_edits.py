import pytest

from health.objects.decode import encode_object
from tests.support.builders import ago, manifest, merged, typed
from tests.support.call_builders import REFUSED, app, born, causes, crashing, database, diagnosed, env, well, written
from tests.support.pod_builders import cases

AS_ENV = {"container": {"envFrom": [{"configMapRef": {"name": "conf"}}]}}
MOUNT = {"volumeMounts": [{"name": "files", "mountPath": "/etc/app"}]}
AS_FILES = {"container": MOUNT, "spec": {"volumes": [{"name": "files", "configMap": {"name": "conf"}}]}}
PROJECTED = {"volumes": [{"name": "files", "projected": {"sources": [{"configMap": {"name": "conf"}}]}}]}
NEW = born(590, crashing(590))
OBJECTS = born(590, crashing(590, "fatal: unknown key in /etc/app/app.yaml"))


def edited(age=600, manager="kubectl-edit", field="f:data"):
    return manifest("ConfigMap", "conf", "shop", metadata=written(age, manager, **{field: {}}))


def cart(*pods, reads=AS_ENV, **more):
    return app("shop/cart", *pods, **reads, **more)


def by_helm(deployment, *rest):
    return [merged(deployment, {"metadata": written(590, "helm", **{"f:spec": {"f:template": {}}})}), *rest]


RELEASE = {"released": 590, "old": [well()]}
EDITS = {
    "a pod that started since fails": ([edited(), *cart(NEW, well())], "likely"),
    "its only pod does": ([edited(), *cart(NEW)], "likely"),
    "its error names the file": ([edited(), *cart(OBJECTS, reads=AS_FILES)], "shown"),
    "through a projected volume": ([edited(), *cart(NEW, reads={"container": MOUNT, "spec": PROJECTED})], "likely"),
    "a running pod reloads it": ([edited(), *cart(crashing(550), reads=AS_FILES)], "likely"),
    "an old edit, and only older pods are well": ([edited(90000), *cart(NEW, well())], "likely"),
    "an old edit, and nothing to compare with": ([edited(90000), *cart(NEW)], None),
    "a pod that started since is well": ([edited(), *cart(NEW, well(300))], None),
    "it failed before": ([edited(500), *cart(NEW)], None),
    "it ran well on it for long": ([edited(3000), *cart(born(2900, crashing(590)))], None),
    "it doesn't read it": ([edited(), *cart(NEW, reads={})], None),
    "only a label was written": ([edited(field="f:metadata"), *cart(NEW)], None),
    "it came with the workload": ([edited(595), *cart(NEW, age=595)], None),
    "the error is of a full disk": ([edited(), *cart(born(590, crashing(590, "No space left on device")))], None),
    "a harmless release followed": ([edited(620), *cart(NEW, **RELEASE)], "likely"),
    "a release with a bug followed": (
        [edited(620), *cart(born(590, crashing(590, "ImportError: x")), **RELEASE)],
        None,
    ),
    "it was written with the release": ([edited(591, "helm"), *by_helm(*cart(NEW, **RELEASE))], None),
    "so, but the error names it": ([edited(591, "helm"), *by_helm(*cart(OBJECTS, reads=AS_FILES, **RELEASE))], "shown"),
}


@pytest.mark.parametrize(("items", "certainty"), **cases(EDITS))
def test_an_edit_is_blamed_only_by_pods_that_have_met_it(items, certainty):
    findings = diagnosed(*items)

    found = findings.get(("config-changed", "conf"))
    assert (found and found.certainty) == certainty
    assert causes(findings) == ["conf cart" if found else "cart"]
    assert not (found and any("rollout undo" in each.remedy for each in findings.values()))


def test_an_edit_whose_pods_stay_well_is_no_finding():
    assert causes(diagnosed(edited(), *cart(well(), well(300)))) == []


def test_it_says_who_edited_it_what_else_fits_and_which_pods_are_next():
    found = diagnosed(edited(620), *cart(NEW, **RELEASE))["config-changed", "conf"]

    assert "by kubectl-edit" in found.summary
    assert any("revision 2" in line and "image" in line for line in found.evidence)
    assert any("next start: cart-r1-0." in line for line in found.evidence)
    assert " logs " in found.commands[0]


def test_an_undo_comes_with_a_warning_if_the_release_wrote_a_config_map_too():
    found = diagnosed(edited(591, "helm"), *by_helm(*cart(NEW, **RELEASE)))["rollout-failing", "cart"]

    assert found.remedy.index("ConfigMap shop/conf") < found.remedy.index("rollout undo")


def test_an_error_that_names_a_stopped_service_beats_an_edit():
    items = cart(born(590, crashing(590, REFUSED)), reads={"container": AS_ENV["container"] | env(A="b")})

    assert causes(diagnosed(edited(), *database(crashing(600)), *items)) == ["db cart"]


def test_none_of_its_data_is_kept():
    applied = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}
    whole = merged(edited(), {"data": {"key": "hunter2"}, "metadata": applied | {"creationTimestamp": ago(1)}})

    assert b"hunter2" not in encode_object(typed(whole))
