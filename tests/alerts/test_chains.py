"""What people are sent, poll by poll, when a cause lies beyond the pods that fail."""

from alerts.history.story import story_of
from alerts.models import IncidentRecord
from health.pods.log_tails import tail_of
from store.accounts.viewer import COMMAND_LINE
from store.models import ChangeRecord, FindingVersion
from store.queries.viewpoint import Viewpoint
from tests.support.alerting import ONCALL, text_of
from tests.support.builders import condition, manifest, merged
from tests.support.call_builders import REFUSED, app, born, crashing, database, env, unready, well, written

NO_ANSWER = "dial tcp: lookup db.data on 10.96.0.10:53: read udp 10.96.0.10:53: connection refused"
TEAMS = ("cart", "orders", "mailer", "search")


def failing_from(world, seconds, said=""):
    return crashing(-seconds, said, last=-world.seconds)


def callers(pod):
    return [item for team in TEAMS for item in app(f"{team}/{team}", pod, container=env(DB_HOST="db.data"))]


def received(smtp, recipient=ONCALL):
    return [message for message in smtp.messages if recipient in message["To"]]


def subjects(smtp, recipient=ONCALL):
    return [message["Subject"] for message in received(smtp, recipient)]


def test_a_database_that_many_call_is_one_incident_until_the_last_caller_is_back(world, smtp):
    world.add_nodes(1)
    world.put(*database(well()), *callers(well()))
    world.run(20)
    world.put(*database(failing_from(world, 20)))
    world.run(20)
    world.put(*callers(failing_from(world, 30, REFUSED)))
    world.run(120)

    (first,) = received(smtp)
    assert "data/db: no available replica" in first["Subject"]
    assert "Chain: Deployment data/db → Deployment cart/cart" in text_of(first)
    world.put(*database(well(-world.seconds)))
    world.run(100)
    world.put(*callers(well(-world.seconds)))
    world.run(500)
    assert [subject.partition(":")[0] for subject in subjects(smtp)[1:]] == ["Resolved"]


def test_dns_is_named_at_once_and_leaves_an_earlier_outage_to_its_team(world, smtp):
    routes = [{"name": "all", "to": ONCALL}, {"name": "wiki", "match": {"namespace": "wiki"}, "to": "wiki@example.com"}]
    world.configure(routes=routes)
    world.add_nodes(1)
    world.put(*app("kube-system/coredns", well()), *callers(well()), *app("wiki/wiki", failing_from(world, 0)))
    world.run(20)
    world.put(*app("kube-system/coredns", failing_from(world, 20)))
    world.run(10)
    world.put(*callers(failing_from(world, 25, NO_ANSWER)))
    world.run(120)

    assert sum("cluster DNS down" in subject for subject in subjects(smtp)) == 1
    assert not any(team in subject.partition(";")[0] for subject in subjects(smtp) for team in TEAMS)
    assert not any("spelling" in text_of(message) for message in smtp.messages)
    world.put(*app("wiki/wiki", well(-world.seconds)))
    world.run(500)
    assert subjects(smtp, "wiki@")[-1].startswith("Resolved: prod: wiki/wiki")


def test_the_critical_mail_for_a_bad_recreate_release_has_the_undo(world, smtp):
    world.add_nodes(1)
    world.put(*app("shop/cart", well()))
    world.run(20)
    world.remove("cart-r1-0")
    deployment, *rest = app("shop/cart", born(-20, failing_from(world, 20)), released=-20)
    world.put(merged(deployment, {"status": {"conditions": [condition("Available", "False", -20)]}}), *rest)
    world.run(420)

    assert subjects(smtp)[-1].startswith("[CRITICAL]")
    assert ["rollout undo" in text_of(message) for message in smtp.messages] == [True] * len(smtp.messages)


def test_a_caller_that_is_slow_to_come_back_is_no_new_incident(world, smtp):
    world.add_nodes(1)
    world.put(*database(unready(10)), *callers(failing_from(world, 0, REFUSED)))
    world.run(40)
    world.put(*database(well(-40)))
    world.run(200)

    assert ("workload-unavailable", "cart") in FindingVersion.objects.values_list("rule", "name")
    assert IncidentRecord.objects.count() == 1


def test_edits_to_a_config_map_and_a_policy_are_listed_as_changes(world, smtp):
    world.add_nodes(1)
    reads = {"envFrom": [{"configMapRef": {"name": "conf"}}]}
    config_maps = [manifest("ConfigMap", name, "shop") for name in ("conf", "leader")]
    policy = manifest("NetworkPolicy", "wall", "shop", spec={"ingress": [{"ports": [{"port": 80}]}]})
    world.put(*config_maps, policy, *app("shop/cart", well(), container=reads))
    world.run(20)
    world.put(*(merged(each, {"metadata": written(-15, **{"f:data": {}})}) for each in config_maps))
    world.put(merged(policy, {"spec": {"ingress": [{"from": [{"podSelector": {"matchLabels": {"app": "a"}}}]}]}}))
    world.put(*app("shop/cart", born(-20, failing_from(world, 20)), container=reads))
    world.run(60)

    assert "UTC: ConfigMap shop/conf" in text_of(smtp.messages[0]).partition("Changed just before")[2]
    assert sorted(ChangeRecord.objects.values_list("name", "old", "new")) == [
        ("conf", "", ""),
        ("wall", "anyone on 80/TCP", "pods [app=a] on any port"),
    ]


def test_the_log_that_is_shown_is_the_roots_and_has_the_line_that_says_why(world, smtp):
    world.configure(routes=[{"name": "all", "to": ONCALL, "logs": True}])
    world.add_nodes(1)
    world.put(*callers(crashing(590)), *database(crashing(600)))
    trace = ["IllegalStateException: bad control file", *(f"\tat db.Step{n}.run(Step.java:1)" for n in range(90))]
    logs = {(f"{team}/{team}-r1-0", "app"): REFUSED for team in TEAMS}
    world.poll(logs=logs)
    world.poll(logs={("data/db-r1-0", "app"): tail_of("\n".join(trace).encode())})
    world.run(40)

    assert "| IllegalStateException: bad control file" in text_of(smtp.messages[0])
    assert story_of(IncidentRecord.objects.get(), Viewpoint(COMMAND_LINE)).log.name == "db-r1-0"
