"""Pieces of pod specs that say what a pod needs from a node."""

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"


def needing(host_port=None, **requests):
    container = {"name": "app", "image": "registry.example/app:1", "resources": {"requests": requests}}
    return {
        "containers": [container | ({"ports": [{"containerPort": 80, "hostPort": host_port}]} if host_port else {})]
    }


def node_affinity(key, operator, *values):
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


def avoiding(app, topology=HOSTNAME, **term):
    term = {"topologyKey": topology, "labelSelector": {"matchLabels": {"app": app}}, **term}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}
