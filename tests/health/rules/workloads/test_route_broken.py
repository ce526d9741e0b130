import pytest

from health.objects.decode import decode_object, encode_object
from tests.support.builders import ago, event, findings_in, next_poll, snapshot_of, typed
from tests.support.cluster_part_builders import backend, ingress, service
from tests.support.pod_builders import LIVE_NODE, cases, finding_of, live_node_at, outcome

RULE = "route-broken"
FRONT = ingress(age=9000)
ADDRESS = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}


def said(reason="FailedBuildModel", first=301, by="ingress", about=FRONT, **fields):
    source = {"component": by, "host": ""}
    return event(about, reason, "couldn't auto-discover subnets", source=source, firstTimestamp=ago(first), **fields)


def noted(key, value):
    return ingress(metadata={"annotations": {f"nginx.ingress.kubernetes.io/{key}": value}})


OUTCOMES = {
    "it only redirects": ([noted("permanent-redirect", "https://example.com")], None),
    "by a snippet": ([noted("server-snippet", "return 301 https://example.com$request_uri;")], None),
    "it redirects some requests": ([noted("server-snippet", "if ($host = a) { return 301 /b; }")], "backend warning"),
    "it rewrites the path": ([noted("rewrite-target", "/$2")], "backend warning"),
    "the targetPort, which Traefik does not take": (
        [ingress(backend(number=8080), spec={"ingressClassName": "traefik"}), service()],
        "backend warning",
    ),
    "well, with no address": ([FRONT, service()], None),
    "by the port's name": ([ingress({"service": {"name": "web", "port": {"name": "http"}}}), service()], None),
    "made a moment before its Service": ([ingress(age=300)], "backend info"),
    "no Service": ([ingress(age=301)], "backend warning"),
    "its Service is in another namespace": ([FRONT, service(namespace="other")], "backend warning"),
    "no such port": ([ingress(backend(number=81)), service()], "backend warning"),
    "the targetPort, which ingress-nginx takes": ([ingress(backend(number=8080)), service()], "backend info"),
    "the targetPort, which its controller refuses": (
        [ingress(backend(number=8080)), service(), said()],
        "backend warning",
    ),
    "an ExternalName": ([ingress(backend(number=443)), service(type="ExternalName")], None),
    "an action of AWS's": ([ingress({"service": {"name": "redirect", "port": {"name": "use-annotation"}}})], None),
    "a bucket": ([ingress({"resource": {"kind": "Bucket", "name": "assets"}})], None),
    "the default backend": ([ingress(spec={"defaultBackend": backend("gone")}), service()], "backend warning"),
    "the old shape, well": ([ingress({"serviceName": "web", "servicePort": "http"}), service()], None),
    "the old shape, broken": ([ingress({"serviceName": "web", "servicePort": 81}), service()], "backend warning"),
    "the old default backend": ([ingress(spec={"backend": {"serviceName": "gone"}}), service()], "backend warning"),
    "an error for 5 minutes": ([FRONT, service(), said(first=300)], None),
    "an error for longer": ([FRONT, service(), said()], "no-address warning"),
    "an error, with an address": ([ingress(status=ADDRESS), service(), said()], None),
    "an error, then success": ([FRONT, service(), said(), said("SuccessfullyReconciled", age=2, type="Normal")], None),
    "cert-manager's error": ([FRONT, service(), said(by="cert-manager-ingress-shim")], None),
    "a harmless warning": ([FRONT, service(), said("AddedOrUpdatedWithWarning")], None),
}


@pytest.mark.parametrize(("items", "expected"), **cases(OUTCOMES))
def test_outcomes(items, expected):
    assert outcome(finding_of(RULE, *items, name="front")) == expected


def test_services_that_could_not_be_read_are_not_missing():
    snapshot = snapshot_of(*LIVE_NODE, FRONT)
    snapshot.missing["Service"] = "forbidden"

    assert (RULE, "front") not in findings_in(snapshot)


def test_it_names_the_route_and_the_nearest_service():
    finding = finding_of(RULE, ingress(backend("storefront-v2")), service("storefront"), name="front")

    assert "shop.example/ goes to Service storefront-v2, which does not exist" in finding.summary
    assert "The nearest name is that of Service storefront." in finding.evidence


def test_a_service_that_is_deleted_has_5_minutes_to_be_made_again():
    snapshot = snapshot_of(*LIVE_NODE, FRONT, service())

    polls = [next_poll(snapshot, *live_node_at(at), FRONT, seconds=at)[RULE, "front"] for at in (10, 310, 311)]

    assert [each.severity for each in polls] == ["info", "info", "warning"]


def test_it_outlasts_its_event_until_it_has_an_address():
    snapshot = snapshot_of(*LIVE_NODE, FRONT, service(), said())
    findings_in(snapshot)

    assert (RULE, "front") in next_poll(snapshot, *live_node_at(10), FRONT, service(), seconds=10)
    assert (RULE, "front") not in next_poll(snapshot, *live_node_at(20), ingress(status=ADDRESS), service(), seconds=20)


def test_ingresses_with_the_same_error_are_one_incident():
    other = ingress(name="admin")

    found = findings_in(snapshot_of(*LIVE_NODE, FRONT, other, service(), said(), said(about=other)))

    assert found[RULE, "front"].group == found[RULE, "admin"].group


def test_a_redirect_is_stored_without_its_address():
    read = typed(noted("permanent-redirect", "https://example.com/?token=hunter2"))

    assert b"hunter2" not in encode_object(read)
    assert list(decode_object(type(read), encode_object(read)).routes) == []
