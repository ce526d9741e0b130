import pytest

from tests.support.builders import (
    ago,
    condition,
    event,
    findings_in,
    lease,
    manifest,
    merged,
    next_poll,
    node,
    owned_by,
    pod,
    snapshot_of,
)
from tests.support.node_builders import AUTOSCALER, OUT_OF_SERVICE, tainted, unreachable, watched
from tests.support.pod_builders import (
    DEAD_NODE,
    OF_WEB,
    as_init,
    cases,
    deployment,
    finding_of,
    live_node_at,
    outcome,
    pod_with,
    requesting,
    running,
    terminating,
    unscheduled,
    waiting,
)

RULE = "pod-pending"
BIG = unscheduled(301, spec=requesting("2"))
CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


def leaving(cpu, **fields):
    return terminating(pod("old", spec=requesting(cpu), **fields), -600, 900)


def creating(bound, created=None, state=None, **fields):
    conditions = [condition("PodScheduled", since=bound), condition("Ready", "False", bound)]
    metadata = {"creationTimestamp": ago(created or bound)}
    subject = pod_with(state or waiting("ContainerCreating"), unready_for=bound, phase="Pending", metadata=metadata)
    return merged(merged(subject, {"status": {"conditions": conditions}}), fields)


CASES = {
    "a minute": ([unscheduled(60)], None),
    "over a minute": ([unscheduled(61)], "unschedulable info"),
    "five minutes": ([unscheduled(300)], "unschedulable info"),
    "over five minutes": ([unscheduled(301)], "unschedulable warning"),
    "behind a gate": ([unscheduled(900, spec={"schedulingGates": [{"name": "queue"}]})], None),
    "it fits once a terminating pod is gone": ([BIG, leaving("2")], "waiting-on-terminating warning"),
    "it would not fit even then": ([BIG, leaving("1"), pod("other", spec=requesting("2"))], "unschedulable warning"),
    "that node is not for it": (
        [merged(BIG, {"spec": {"nodeSelector": {"pool": "gpu"}}}), leaving("2")],
        "unschedulable warning",
    ),
    "its victims are still going": (
        [unscheduled(61, status={"nominatedNodeName": "worker-1"}), leaving("1")],
        "waiting-on-terminating info",
    ),
    "its predecessor holds the host port": (
        [unscheduled(61, "1 node(s) didn't have free ports", metadata=OF_WEB), leaving("1", metadata=OF_WEB)],
        "waiting-on-terminating info",
    ),
    "its predecessor holds the volume": (
        [
            creating(61, spec=CLAIM),
            merged(leaving("1"), {"spec": CLAIM}),
            event(pod(), "FailedAttachVolume", "Multi-Attach error for volume"),
        ],
        "waiting-on-terminating info",
    ),
    "it waits for a terminating pod's volume to detach": (
        [
            creating(61, spec=CLAIM),
            merged(leaving("1"), {"spec": CLAIM}),
            event(pod(), "FailedAttachVolume", "Waiting for detach for volume"),
        ],
        "waiting-on-terminating info",
    ),
    "a minute on its node, after a long wait for one": ([creating(60, created=900)], None),
    "over a minute on its node": ([creating(61)], "not-starting info"),
    "over five minutes on its node": ([creating(301)], "not-starting warning"),
    "being deleted": ([terminating(creating(301), -10)], None),
}


@pytest.mark.parametrize(("items", "expected"), **cases(CASES))
def test_cause_and_severity(items, expected):
    assert outcome(finding_of(RULE, *items)) == expected


def behind_sidecar(*, started):
    subject = as_init(creating(61, state=running(50)), restartPolicy="Always")
    subject["status"]["initContainerStatuses"][0]["started"] = started
    return subject


SUMMARIES = {
    "the scheduler's reason": ([unscheduled(61)], "1 Insufficient cpu"),
    "no scheduler": ([unscheduled(61, status={"conditions": []})], "no scheduler has looked at it"),
    "a mount": ([creating(61), event(pod(), "FailedMount", "secret not found")], "a volume can't be mounted"),
    "the network": (
        [creating(61), event(pod(), "FailedCreatePodSandBox", "failed to setup network for sandbox")],
        "its network can't be set up",
    ),
    "not the network plugin, if the sandbox's image can't be pulled": (
        [creating(61), event(pod(), "FailedCreatePodSandBox", "failed to get sandbox image: network is unreachable")],
        "its sandbox can't be created",
    ),
    "a large image": (
        [creating(61), event(pod(), "FailedMount", age=50), event(pod(), "Pulling", age=40)],
        "its image is still being pulled",
    ),
    "an init container": ([as_init(creating(61, state=running(50)))], "it waits for init container app"),
    "a sidecar that is starting": ([behind_sidecar(started=False)], "it waits for init container app"),
    "not a sidecar that has started": (
        [behind_sidecar(started=True), event(pod(), "Pulling")],
        "its image is still being pulled",
    ),
    "a mount that names a network": (
        [creating(61), event(pod(), "FailedMount", "network is unreachable")],
        "a volume can't be mounted",
    ),
    "a cgroup": ([creating(61), event(pod(), "FailedCreatePodContainer", "no space")], "its cgroup can't be created"),
    "a warning that is new to us": ([creating(61), event(pod(), "NoRoute", "to pod")], "NoRoute: to pod"),
    "not one from before it had a node": ([creating(61), event(pod(), "FailedScheduling")], "no event says why"),
    "another scheduler": (
        [unscheduled(61, status={"conditions": []}, spec={"schedulerName": "gang"})],
        "it asks for scheduler gang, which has not looked at it",
    ),
    "a failed pull": ([creating(61, state=waiting("ErrImagePull"))], "container app is failing (image-pull)"),
}


@pytest.mark.parametrize(("items", "why"), **cases(SUMMARIES))
def test_the_summary_names_what_it_waits_for(items, why):
    assert finding_of(RULE, *items).summary.endswith(f": {why}")


def test_a_replacement_is_a_symptom_of_the_node_it_flees():
    items = (
        *deployment(),
        leaving("2", metadata=OF_WEB),
        merged(BIG, {"metadata": OF_WEB}),
        unscheduled(301, name="odd"),
    )

    found = findings_in(snapshot_of(*DEAD_NODE, *items))

    assert found[RULE, "web-1"].cause == "unschedulable"
    assert found[RULE, "web-1"].caused_by == found["node-down", "worker-1"].id
    assert found[RULE, "odd"].caused_by is None


def test_the_reason_outlasts_its_event():
    snapshot = watched(node(), lease(), creating(61), event(pod(), "FailedCreatePodSandBox", "failed to setup network"))

    later = next_poll(snapshot, *live_node_at(4000), creating(61), seconds=4000)

    assert later[RULE, "web-1"].summary.endswith("its network can't be set up")


TAINTS = "0/3 nodes are available: 3 node(s) had untolerated taint(s)."
UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}
DEAD = unreachable(since=600, spec=tainted(UNREACHABLE))
ROOTS = {
    "its only node is down": ([DEAD, unscheduled(600, TAINTS)], "node-down"),
    "it was waiting before that": ([DEAD, unscheduled(601, TAINTS)], None),
    "its only node is back but still marked": (
        [node(spec=tainted(OUT_OF_SERVICE)), lease(), unscheduled(601, TAINTS)],
        "shutdown-taint",
    ),
    "that node was never for it": ([DEAD, unscheduled(600, TAINTS, spec={"nodeSelector": {"pool": "gpu"}})], None),
    "that node has a taint of its own": (
        [
            unreachable(since=600, spec=tainted(UNREACHABLE, {"key": "gpu", "effect": "NoSchedule"})),
            unscheduled(600, TAINTS),
        ],
        None,
    ),
    "the other nodes are full": ([DEAD, unscheduled(600, "1 node(s) had untolerated taint, 9 Insufficient cpu")], None),
}


@pytest.mark.parametrize(("items", "rule"), **cases(ROOTS))
def test_it_is_a_symptom_of_the_node_whose_taints_keep_it_out(items, rule):
    found = findings_in(snapshot_of(*items))

    assert found[RULE, "web-1"].caused_by == (rule and found[rule, "worker-1"].id)


ON_A_DOWN_NODE = {
    "a daemon, down as planned": ("DaemonSet", [AUTOSCALER], "not-starting info"),
    "a daemon, down by accident": ("DaemonSet", [], "not-starting warning"),
    "a replica, down as planned": ("ReplicaSet", [AUTOSCALER], "not-starting warning"),
}


@pytest.mark.parametrize(("owner", "taints", "expected"), **cases(ON_A_DOWN_NODE))
def test_only_a_daemon_may_wait_for_a_node_that_was_switched_off(owner, taints, expected):
    subject = creating(301, metadata=owned_by(owner, "web"))

    assert outcome(finding_of(RULE, subject, on=[unreachable(spec=tainted(*taints))])) == expected


UNNAMED_TAINT = "node(s) had untolerated taint(s)"
OTHER_LABELS = "node(s) didn't match Pod's node affinity/selector"
ADVICE = {
    "no room": (unscheduled(301), "Add or free a node"),
    "an unbound claim": (
        unscheduled(301, "pod has unbound immediate PersistentVolumeClaims", spec=CLAIM),
        "describe persistentvolumeclaim data",
    ),
    "an unbound claim, and another plugin's afterthought": (
        unscheduled(301, "pod has unbound immediate PersistentVolumeClaims. not found", spec=CLAIM),
        "describe persistentvolumeclaim data",
    ),
    "a claim that does not exist": (
        unscheduled(301, '0/1 nodes are available: persistentvolumeclaim "data" not found. not found', spec=CLAIM),
        "Create the claim anew",
    ),
    "taints that may be the control plane's": (unscheduled(301, TAINTS), "Don't tolerate a control plane's"),
    "labels that a tainted node may have": (
        unscheduled(301, f"0/5 nodes are available: 3 {UNNAMED_TAINT}, 2 {OTHER_LABELS}."),
        "If a node has those labels, a taint keeps the pod off it",
    ),
    "no scheduler": (unscheduled(301, status={"conditions": []}), "Check that the scheduler is running"),
}


@pytest.mark.parametrize(("subject", "advice"), **cases(ADVICE))
def test_the_remedy_fits_what_the_scheduler_says(subject, advice):
    assert advice in finding_of(RULE, subject).remedy


def said(reasons, nodes=1):
    return f"0/{nodes} nodes are available: {reasons}. preemption: 0/{nodes} nodes are available: 1 Insufficient gpu."


MASTER = "1 node(s) had taint {node-role.kubernetes.io/master: }, that the pod didn't tolerate"
WORDINGS = {
    f"{MASTER}, 2 node(s) were unschedulable": "cordoned",
    f"{MASTER}, 1 node(s) didn't match node selector": "node-selector",
    "3 node(s) didn't match Pod's node affinity": "node-selector",
    f"3 {UNNAMED_TAINT}, 2 {OTHER_LABELS}": "node-selector",
    f"3 {UNNAMED_TAINT}, 1 node(s) were unschedulable": "cordoned",
    f"3 {UNNAMED_TAINT}": "taint",
    f"3 node(s) had taints that the pod didn't tolerate, 2 {OTHER_LABELS}": "node-selector",
    f"3 node(s) had untolerated taint {{gpu: yes}}, 2 {OTHER_LABELS}": "taint",
    "2 node(s) had taints that the pod didn't tolerate": "taint",
    "1 node(s) had untolerated taint {node.kubernetes.io/unschedulable: }": "cordoned",
    "5 node(s) had untolerated taint {gpu: yes}, 1 Insufficient memory": "memory",
    "1 Insufficient memory, 3 Insufficient cpu": "cpu",
    "2 Too many pods": "other-resource",
    "1 Insufficient ephemeral-storage": "other-resource",
    "1 node(s) exceed max volume count, 3 node(s) didn't match Pod's node affinity": "other-resource",
    "2 node(s) didn't match pod affinity/anti-affinity, 2 node(s) didn't match pod affinity rules": "pod-affinity",
    "2 node(s) didn't match pod affinity/anti-affinity": "anti-affinity",
    "1 node(s) didn't satisfy existing pods anti-affinity rules": "anti-affinity",
    "2 node(s) didn't match pod topology spread constraints (missing required label)": "spread",
    "1 node(s) had no available volume zone": "volume-zone",
    "4 node(s) didn't match node selector, 1 node(s) had volume node affinity conflict": "volume-zone",
    "3 node(s) didn't find available persistent volumes to bind": "claim",
    "1 node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode": "claim",
    "1 node(s) were too far from the moon": None,
}


@pytest.mark.parametrize(("reasons", "detail"), WORDINGS.items())
def test_where_the_objects_show_no_obstacle_the_message_gives_the_detail(reasons, detail):
    assert finding_of(RULE, unscheduled(301, said(reasons))).detail == detail


def test_a_dump_of_one_node_does_not_speak_for_the_others():
    subject = unscheduled(301, said("9 Insufficient cpu", 10), spec={"nodeSelector": {"pool": "big"}})

    assert finding_of(RULE, subject).detail == "cpu"


def test_a_mistyped_selector_is_not_told_to_tolerate_the_control_plane():
    subject = unscheduled(301, said(f"3 {UNNAMED_TAINT}, 2 {OTHER_LABELS}", 5), spec={"nodeSelector": {"pool": "bgi"}})

    finding = finding_of(RULE, subject, on=())

    assert (finding.detail, "pool=bgi" in finding.summary) == ("node-selector", True)


def test_a_toleration_that_compares_is_shown_with_its_bound():
    sla = node(spec=tainted({"key": "sla", "value": "800", "effect": "NoSchedule"}))
    tolerations = [{"key": "sla", "operator": "Gt", "value": "900"}]
    subject = unscheduled(301, said(f"1 {UNNAMED_TAINT}"), spec={"tolerations": tolerations})

    assert "It tolerates only sla above 900." in finding_of(RULE, subject, on=(sla, lease())).evidence


def huge(age, **fields):
    return merged(unscheduled(age, spec=requesting("64")), fields)


def scaling(reason):
    return event(pod(), reason, type="Normal")


URGENCY = {
    "too large, at once": ([huge(1)], "unschedulable info"),
    "too large for a minute": ([huge(60)], "unschedulable info"),
    "too large for over a minute": ([huge(61)], "unschedulable warning"),
    "only full": ([unscheduled(61, spec=requesting("2")), pod("big", spec=requesting("2"))], "unschedulable info"),
    "a node is on its way": ([huge(61), scaling("TriggeredScaleUp")], "unschedulable info"),
    "for ten minutes": ([huge(600), scaling("TriggeredScaleUp")], "unschedulable info"),
    "but does not come": ([huge(601), scaling("TriggeredScaleUp")], "unschedulable warning"),
    "the autoscaler has none": ([huge(61), scaling("NotTriggerScaleUp")], "unschedulable warning"),
    "it has yet to answer": ([huge(61), manifest("Deployment", "karpenter", "kube-system")], "unschedulable info"),
    "a filler": ([huge(900, spec={"priority": -1})], "unschedulable info"),
    "a filler that has a node": ([creating(301, spec={"priority": -1})], "not-starting warning"),
}


@pytest.mark.parametrize(("items", "expected"), **cases(URGENCY))
def test_it_waits_only_for_what_can_mend_itself(items, expected):
    assert outcome(finding_of(RULE, *items)) == expected


def test_a_closed_control_plane_is_not_blamed_while_there_are_workers():
    control = node("control", metadata={"labels": {"kubernetes.io/role": "master"}}, spec={"unschedulable": True})
    worker = node(spec=tainted({"key": "team", "value": "a", "effect": "NoSchedule"}))
    subject = unscheduled(301, said("1 node(s) were unschedulable, 1 node(s) had untolerated taint(s)", 2))

    assert "taint team=a:NoSchedule on worker-1" in finding_of(RULE, subject, on=[control, worker]).summary


def test_the_text_stands_while_free_room_wobbles_and_is_refreshed_later():
    def poll(seconds, taken):
        items = *live_node_at(seconds), BIG, pod("other", spec=requesting(taken))
        return next_poll(snapshot, *items, seconds=seconds)[RULE, "web-1"]

    snapshot = watched(node(), lease())
    first = poll(10, "2")

    assert "at most 1500m" in first.summary
    assert poll(20, "3") == first
    assert "at most 500m" in poll(300, "3").summary


def test_a_slow_clock_does_not_age_a_pod_that_bypassed_the_scheduler():
    subject = creating(610, created=10, status={"startTime": ago(610)})

    assert finding_of(RULE, subject, on=(node(), lease(skew=-600))) is None


def test_pods_that_differ_only_in_their_scheduler_each_name_their_own():
    pods = [unscheduled(301, "no room", name, spec={"schedulerName": name}) for name in ("volcano", "yunikorn")]

    findings = findings_in(snapshot_of(*pods))

    assert [name for name in ("volcano", "yunikorn") if f"Scheduler {name}" not in findings[RULE, name].remedy] == []
