"""Whole incidents, from the command line: how many there are, their roots, and what those say.

The dumps in `cases` were rebuilt from the public bug reports and vendors' sources that `answers.json` names,
made up, or captured on a real control plane with scripted kubelets. Others are moments of the demo's recordings. The
answers are model-labelled.
"""

import re
from collections import defaultdict

import pytest

from tests.support.cases import ANSWERS, objects_of
from tests.support.command_line import kubevitals, saved

SEVERITIES = ["info", "warning", "critical"]


def report_on(name, folder, *command):
    items = objects_of(name)
    saved(folder, *(item for item in items if item["kind"] != "Log"))
    for log in (item for item in items if item["kind"] == "Log"):
        path = folder / "pods/logs" / log["metadata"]["namespace"] / log["metadata"]["name"]
        path.mkdir(parents=True, exist_ok=True)
        for run in ("", "-previous"):
            (path / f"{log['container']}{run}.log").write_text(log["text"])
    flags = ["--logs"] if command == ("check",) else []
    return kubevitals(*command, folder, *flags, "--at", ANSWERS[name]["at"], "-o", "json").report


def subjects(findings):
    """Their objects and workloads, as `Kind/namespace/name`."""
    pairs = (("kind", "name"), ("workload_kind", "workload_name"))
    return {"/".join(filter(None, (f[kind], f["namespace"], f[name]))) for f in findings for kind, name in pairs}


def alarming_incidents(findings):
    groups = defaultdict(list)
    for finding in findings:
        groups[finding["group"]].append(finding)
    return [group for group in groups.values() if any(finding["severity"] != "info" for finding in group)]


def roots_of(incident):
    causes = {finding["caused_by"] for finding in incident}
    return [f for f in incident if not f["caused_by"] and (f["severity"] != "info" or f["id"] in causes)]


@pytest.mark.parametrize("name", [name for name, answer in ANSWERS.items() if "incidents" in answer])
def test_each_cause_is_one_incident_whose_root_explains_it(name, tmp_path):
    incidents = alarming_incidents(report_on(name, tmp_path, "check")["findings"])

    assert len(incidents) == len(ANSWERS[name]["incidents"])
    for wanted in ANSWERS[name]["incidents"]:
        (incident,) = [
            each for each in incidents if "blame" not in wanted or subjects(roots_of(each)) & {*wanted["blame"]}
        ]
        text = "\n".join(line for f in roots_of(incident) for line in (f["summary"], *f["evidence"], f["remedy"]))
        worst = max((finding["severity"] for finding in incident), key=SEVERITIES.index)
        assert [pattern for pattern in wanted.get("mention", []) if not re.search(pattern, text, re.I)] == []
        assert [pattern for pattern in wanted.get("never", []) if re.search(pattern, text, re.I)] == []
        assert subjects(incident) >= {*wanted.get("covers", [])}
        assert worst == wanted.get("severity", worst)


TITLES = {
    "played-rollout-image-crashes": "failing rollout (crash loop",
    "played-daemonset-all-crash": "no available replica (crash loop",
    "dns-down": "kube-system/coredns: cluster DNS down",
    "scheduler-down": "cluster: scheduler stalled",
}


@pytest.mark.parametrize(("name", "title"), TITLES.items())
def test_a_roots_title_says_why_and_its_references_what_it_names(name, title, tmp_path):
    findings = report_on(name, tmp_path, "check")["findings"]

    (finding,) = [each for each in findings if title in each["title"]]
    text = "\n".join([finding["summary"], *finding["evidence"], finding["remedy"]])
    assert finding["references"]
    assert [each for each in finding["references"] if each["name"] not in text] == []


@pytest.mark.parametrize("name", [name for name, answer in ANSWERS.items() if "whatif" in answer])
def test_a_prediction_puts_each_pod_in_the_right_list(name, tmp_path):
    report = report_on(name, tmp_path, "whatif", *ANSWERS[name]["whatif"])

    for side, is_in in (("listed", True), ("unlisted", False)):
        for field, pods in ANSWERS[name].get(side, {}).items():
            got = {f"{pod['namespace']}/{pod['name']}" for pod in report[field]}
            assert [pod in got for pod in pods] == [is_in] * len(pods)
