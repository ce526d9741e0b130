"""Why a program keeps exiting, from what it wrote, where it fails, and its exit code."""

from datetime import timedelta

from msgspec.structs import replace

from health.dependencies.blame import certainty_if
from health.dependencies.calls import service_at
from health.dependencies.complaints import last_words_of
from health.engine.context import Context
from health.engine.rule import Detail
from health.findings import Certainty
from health.nodes.remedies import list_pods
from health.objects.container import Terminated
from health.objects.pod import Pod
from health.pods.explanation import Explanation
from health.pods.memo import once_per
from health.pods.siblings import siblings_of
from health.rules.pods.container_failing.faults import memory_limit
from health.text.parts import NOTHING, Text
from health.text.saying import our_words, quote, say
from health.util.quantity import format_amount
from health.wordings.crash_texts import Crash, read_crash
from health.wordings.log_lines import timeless
from health.wordings.lookups import is_unanswered_lookup

EXIT_CODES = {
    0: "Code 0 is a clean exit, but this container is meant to keep running.",
    126: "A shell exits with 126 if its command is not executable.",
    127: "A shell exits with 127 if its command is not found.",
    132: "Code 132 is an illegal instruction: the program may be built for another CPU.",
    137: "Code 137 is SIGKILL. Runtimes don't always notice when that was for want of memory.",
    139: "Code 139 is a segmentation fault.",
    143: "Code 143 is SIGTERM: something asked it to stop.",
}
# How a program ends that the CPU can't run: the runtime fails to execute it, or it meets an illegal instruction.
_CANNOT_EXECUTE = (255, 132)
_AT_ONCE = timedelta(seconds=2)
_OTHER_CPU = say("it seems to be built for another CPU architecture")
# Evidence goes into every message, and log lines only into some. So this stands in for the line.
_IN_THE_LOG = say("The last lines of its log give that reason.")
_WHYS = {
    "disk-full": "it has no space left to write",
    "too-many-connections": "a server refuses it for having too many connections",
    "read-only-database": "its database is read-only",
    "tls": "it rejects a server's certificate",
}
_STEPS = {
    "disk-full": "Find which file system is full: a volume, a limited emptyDir, /dev/shm, or the node's disk.",
    "too-many-connections": "See who holds that server's connections. Lower the callers' pool sizes or replicas, or "
    "raise its limit. More replicas make this worse.",
    "read-only-database": "Check that it calls the primary, and whether the database has failed over or has run out of "
    "space.",
    "tls": "Check that server's certificate: its expiry, its names, and that this image trusts its issuer.",
}
CRASH_DETAILS = {
    "architecture": Detail(
        "crash loop on the wrong CPU", "The program is built for another kind of CPU.", Certainty.LIKELY
    ),
    "port-in-use": Detail("crash loop on a taken port", "Something else already listens on its port."),
    "permission": Detail(
        "crash loop on a denied permission",
        "It is denied a file, a port, a system call, or a request to the Kubernetes API.",
    ),
    "credentials": Detail("crash loop on refused credentials", "Another service refuses its password, key or token."),
    "dns": Detail("crash loop on a failed DNS lookup", "It can't resolve a name."),
    "dependency": Detail("crash loop on an unreachable service", "It can't reach another service."),
    "tls": Detail("crash loop on a bad certificate", "It doesn't accept the certificate of a service that it calls."),
    "too-many-connections": Detail("crash loop on too many connections", "A server that it calls takes no more."),
    "read-only-database": Detail("crash loop on a read-only database", "The database that it calls refuses writes."),
    "disk-full": Detail("crash loop on a full disk", "It has no space left to write."),
}


def explain_crash(pod: Pod, container: str, run: Terminated, log: str, context: Context) -> Explanation:
    words = last_words_of(run, log)
    crash = read_crash(words)
    line = _IN_THE_LOG if crash and words != run.output else NOTHING
    if crash and crash.detail == "port-in-use":
        return _port_conflict(pod, container, crash, line, context)
    if crash and crash.detail != "architecture":
        why, step = _in_words((crash._replace(line=timeless(crash.line)), pod), context)
        return Explanation(crash.detail, why, [step], [line])
    return _other_cpu(pod, run, crash, context) or _by_exit_code(pod, container, run)


def _other_cpu(pod: Pod, run: Terminated, crash: Crash | None, context: Context) -> Explanation | None:
    siblings = siblings_of(pod, context)
    trait = siblings.trait_where_unready(pod.node, 1 if crash or run.exit_code in _CANNOT_EXECUTE else 2)
    if not (trait or crash):
        return None
    is_at_once = bool(run.started_at and run.finished_at and run.finished_at - run.started_at <= _AT_ONCE)
    if trait and trait.name == "architecture" and (crash or is_at_once):
        step = "Publish the image for this architecture too, or keep the pod off it with a kubernetes.io/arch selector."
        look = NOTHING if crash else say("See whether its log says `exec format error`. If it does:")
        return Explanation("architecture", _OTHER_CPU, [look, our_words(step)], certainty=certainty_if(crash))
    if crash is None or siblings.one_is_steady:
        return None
    step = "Check that the image is built for this node's CPU. A script fails like this too if it has no `#!` line."
    node = context.snapshot.nodes.get(pod.node)
    cpu = quote(node, node.status.node_info.architecture) if node else NOTHING
    evidence = [say("{node:Node} is {cpu}.", node=node, cpu=cpu)] if node and cpu else []
    return Explanation("architecture", _OTHER_CPU, [our_words(step)], evidence)


@once_per(lambda crashed: (crashed[0], crashed[1].namespace))
def _in_words(crashed: tuple[Crash, Pod], context: Context) -> tuple[Text, Text]:
    """The clause for the summary, and the step to take."""
    crash, pod = crashed
    target = quote(pod, crash.target)
    if crash.detail == "credentials":
        return say("its credentials are refused{user}", user=target and say(" (user {name})", name=target)), say(
            "Compare the password or key that it is given with what the other service expects: one of them may have "
            "been rotated. Correct it in the Secret or the env variable. The next restart reads it again."
        )
    if crash.detail in _STEPS:
        at = target and say(" ({target})", target=target)
        return say("{why}{at}", why=_WHYS[crash.detail], at=at), our_words(_STEPS[crash.detail])
    exists = any(service_at(each, pod.namespace, context.snapshot) for each in crash.addresses)
    if crash.detail == "dns" and (exists or is_unanswered_lookup(crash.line)):
        return say("it can't resolve {host} in DNS", host=target or "a name"), say(
            "{sign}, so the name is not the fault. Check the cluster's DNS pods and their log, and that no "
            "NetworkPolicy blocks port 53.",
            sign="That Service exists" if exists else "The lookup got no proper answer",
        )
    if crash.detail == "dns":
        return say("it can't resolve {host} in DNS", host=target or "a name"), say(
            "Check the name's spelling, and that such a Service exists. One in another namespace is NAME.NAMESPACE. "
            "If the name is right, check the cluster's DNS pods, and that no NetworkPolicy blocks port 53."
        )
    if crash.detail == "dependency":
        return say("it can't reach {address}", address=target or "a service that it needs"), say(
            "Start with {address}: check that it is up, that this is its address and port, and that no NetworkPolicy "
            "is in the way. This container recovers once it answers.",
            address=target or "that service",
        )
    if crash.denied == "request":
        user, verb, resource = (quote(pod, words) for words in crash.request)
        return say("it has no permission to {verb} {what} in the Kubernetes API", verb=verb, what=resource), say(
            "Bind {user} to a role that allows `{verb}` on {what}, or give the pod its proper serviceAccountName.",
            user=user,
            verb=verb,
            what=resource,
        )
    if crash.denied == "port":
        step = say("Use a port from 1024 up, or add the capability NET_BIND_SERVICE to its securityContext.")
        return say("it has no permission to listen on port {port}", port=target), step
    if crash.denied == "write":
        return say("it can't write to {path}, which is read-only", path=target or "a file"), say(
            "Mount a writable volume there, such as an emptyDir, or turn off readOnlyRootFilesystem or the mount's "
            "readOnly."
        )
    return say("it is denied permission{where}", where=target and say(" on {path}", path=target)), say(
        "Compare its securityContext (runAsUser, fsGroup, capabilities) with what the image expects, and with the "
        "owner of the files that it uses."
    )


def _port_conflict(pod: Pod, container: str, crash: Crash, line: Text, context: Context) -> Explanation:
    port = say("port {port}", port=quote(pod, crash.target)) if crash.target else "its port"
    known = Explanation(crash.detail, say("{port} is already in use", port=port))
    if pod.spec.host_network and (node := context.snapshot.nodes.get(pod.node)):
        step = say(
            "With hostNetwork it shares the ports of {node:node}. Give it a free one, or stop what holds this one: a "
            "program of the node, or another pod that has the node's address.",
            node=node,
        )
        return replace(known, steps=[step, list_pods(node, context)], evidence=[line])
    step = say("Give it a free port, or stop what holds this one. All containers of a pod share their ports.")
    return replace(known, steps=[step], evidence=_ports_declared_twice(pod, container))


def _ports_declared_twice(pod: Pod, container: str) -> list[Text]:
    """A running container of the same pod holds its ports first."""
    own = {(port.container_port, port.protocol) for port in pod.container(container).ports}
    return [
        say(
            "Container {name} of the same pod is running, and also declares port {port}.",
            name=quote(pod, other.name),
            port=port.container_port,
        )
        for other in pod.all_statuses
        if other.name != container and other.state.running
        for port in pod.container(other.name).ports
        if (port.container_port, port.protocol) in own
    ]


def _by_exit_code(pod: Pod, container: str, run: Terminated) -> Explanation:
    if run.exit_code == 137 and (limit := memory_limit(pod, container)):
        step = say(
            "If its log ends with no error, it probably met its memory limit of {limit}: try a higher one.",
            limit=format_amount("memory", limit),
        )
    elif run.exit_code in (126, 127):
        step = say("Correct its `command` or `args`, or the image. Its log names the failed command:")
    elif run.exit_code == 0:
        step = say(
            "Keep its program in the foreground. If it is meant to finish, run it as a Job or an init container."
        )
    elif clashes := _ports_declared_twice(pod, container):
        step = say(
            "Containers of a pod share their ports, so give one of the two another. Its log should confirm that:"
        )
        return Explanation("port-in-use", say("its port is probably already in use"), [step], clashes, Certainty.LIKELY)
    else:
        return Explanation()
    return Explanation(steps=[step])
