import gzip
import os
import pty
import subprocess
import sys

import pytest

from kubevitals.commands.source import ProgressLine
from tests.support import call_builders as calls
from tests.support.builders import ago, condition, event, lease, node, pod
from tests.support.command_line import kubectl_json, kubevitals, saved
from tests.support.placement import needing
from tests.support.processes import ROOT
from workers.demo.recordings import read_recording, scenario_names

HEALTHY = (node(), lease(age=0), pod(spec=needing(cpu="250m")))
HELD = pod("held", metadata={"deletionTimestamp": ago(600), "finalizers": ["a/b"]}, status={"phase": "Failed"})
DEAD_NODE = node("worker-2", status={"conditions": [condition("Ready", "Unknown", since=900)]})


def stuck(name):
    return pod(name, node="worker-2", metadata={"deletionTimestamp": ago(300)})


def test_the_json_report_has_the_documented_fields(tmp_path):
    evicted = event(pod("gone"), "Evicted", "The node was low on resource: memory.")

    report = kubevitals("check", saved(tmp_path, *HEALTHY, DEAD_NODE, stuck("a"), evicted), "-o", "json").report

    findings = {finding["rule"]: finding for finding in report["findings"]}
    assert report["as_of"] == ago(0)
    assert findings["node-down"]["namespace"] is None
    assert findings["pod-stuck-terminating"]["caused_by"] == findings["node-down"]["id"]
    assert [(each["name"], each["cause"], each["at"]) for each in report["evictions"]] == [
        ("gone", "node-pressure", ago(10))
    ]
    assert report["nodes"][0] == {"name": "worker-1", "requests": {"cpu_millicores": 250, "memory_bytes": 0}}
    assert any(line.startswith("no Deployments in the input") for line in report["not_checked"])


@pytest.mark.parametrize(
    ("items", "options", "code"),
    [
        pytest.param([], [], 0, id="healthy"),
        pytest.param([HELD], [], 1, id="a-warning"),
        pytest.param([HELD], ["--fail-on", "critical"], 0, id="below-fail-on"),
        pytest.param([DEAD_NODE], ["--fail-on", "critical"], 1, id="at-fail-on"),
        pytest.param([DEAD_NODE], ["--fail-on", "never"], 0, id="never"),
        pytest.param([HELD], ["--at", ago(590)], 0, id="at-an-earlier-time"),
    ],
)
def test_the_exit_code_tells_whether_a_finding_reaches_fail_on(items, options, code, tmp_path):
    assert kubevitals("check", saved(tmp_path, *HEALTHY, *items), *options).code == code


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-"], "standard input: it is empty"),
        (["-", "--at", "yesterday"], "not a time such as"),
        (["--at", ago(0)], "--at needs a dump"),
        (["-", "--kubeconfig", "config"], "either dump files or --kubeconfig"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(arguments, expected):
    run = kubevitals("check", *arguments)

    assert (run.code, run.output, run.errors.count("\n")) == (2, "", 1)
    assert expected in run.errors


def test_times_are_reported_in_utc(tmp_path):
    local = "2030-01-01T17:20:00+05:30"
    evicted = event(pod("gone"), "Evicted", "The node was low on resource: memory.", 900, lastTimestamp=local)

    report = kubevitals("check", saved(tmp_path, evicted), "-o", "json").report

    assert {report["as_of"], report["findings"][0]["since"], report["evictions"][0]["at"]} == {ago(600)}


def test_options_may_stand_between_a_file_and_standard_input(tmp_path):
    piped = gzip.compress(kubectl_json(HELD).encode())

    run = kubevitals("check", saved(tmp_path, *HEALTHY), "--context", "my prod", "-", piped=piped)

    assert "Pod/shop/held  pod-stuck-terminating: finalizer" in run.output
    assert "$ kubectl --context 'my prod'" in run.output


def test_the_configuration_of_the_named_cluster_applies(tmp_path, monkeypatch):
    (tmp_path / "config").write_text("clusters: [{name: lab, rules: {pod-stuck-terminating: {enabled: false}}}]")
    monkeypatch.setenv("KUBEVITALS_CONFIG", str(tmp_path / "config"))
    dump = saved(tmp_path, *HEALTHY, HELD)

    assert [kubevitals("check", dump, "--context", name).code for name in ("lab", "prod")] == [0, 1]


def test_the_table_puts_the_worst_first_and_folds_symptoms_under_their_root(tmp_path):
    dump = saved(tmp_path, *HEALTHY, HELD, DEAD_NODE, *map(stuck, "abcde"))

    lines = kubevitals("check", dump).output.splitlines()

    headings = [line.split("  pod-")[0] for line in lines if "CRITICAL" in line or "WARNING" in line]
    assert headings == [
        "CRITICAL  Node/worker-2  node-down: unreachable",
        *(f"  > WARNING   Pod/shop/{name}" for name in "abc"),
        "  > WARNING   2 more",
        "WARNING   Pod/shop/held",
    ]
    assert "Pod/shop/e" in kubevitals("check", dump, "--all").output


@pytest.mark.parametrize(
    ("items", "heading"),
    [
        pytest.param(HEALTHY, "1 node and 1 pod as of", id="both"),
        pytest.param([pod()], "1 pod as of", id="no-nodes"),
        pytest.param([event(pod(), "Pulled")], "Neither nodes nor pods are known, as of", id="neither"),
    ],
)
def test_a_kind_that_is_not_in_the_input_is_not_counted_as_zero(items, heading, tmp_path):
    assert kubevitals("check", saved(tmp_path, *items)).output.startswith(heading)


def test_the_time_of_the_check_is_not_given_as_a_findings_start(tmp_path):
    overfull = pod("big", spec=needing(cpu="4"))

    output = kubevitals("check", saved(tmp_path, *HEALTHY, overfull, HELD)).output

    assert [line.strip() for line in output.splitlines() if "Since" in line] == [
        "Since 2030-01-01 11:50:00 UTC, on worker-1",
        "Since just now, or an unknown time",
    ]


@pytest.mark.parametrize("scenario", scenario_names())
def test_only_commands_are_wider_than_100_columns(scenario, tmp_path):
    dump = saved(tmp_path, *list(read_recording(scenario).values())[-2])

    lines = kubevitals("check", dump, "--all").output.splitlines()

    assert lines
    assert [line for line in lines if len(line) > 100 and not line.lstrip().startswith("$ ")] == []


@pytest.mark.parametrize("output", ["table", "json"])
def test_cluster_text_cannot_reach_the_terminal_as_escapes(output, tmp_path):
    nasty = HELD | {"metadata": HELD["metadata"] | {"name": "a\x1b[2J\x9b\u202e\r\nCRITICAL b"}}

    text = kubevitals("check", saved(tmp_path, *HEALTHY, nasty), "-o", output).output

    assert "[2J" in text
    assert not set(text) & set("\x1b\x9b\u202e\r")
    assert "\nCRITICAL" not in text


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_is_turned_off(no_color, is_coloured, tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "kubevitals", "check", saved(tmp_path, *HEALTHY)]

    subprocess.run(
        command, stdout=theirs, cwd=ROOT, env=os.environ | {"TERM": "xterm", "NO_COLOR": no_color}, check=True
    )

    assert (b"\x1b[" in os.read(ours, 4096)) == is_coloured
    os.close(ours)
    os.close(theirs)


def test_progress_shows_only_once_a_read_has_taken_a_while(capsys):
    progress = ProgressLine()
    progress.show("pods.json", "1%")
    progress.due = 0
    progress.show("pods.json", "60%")

    assert capsys.readouterr() == ("", "Reading pods.json: 60%\n")


def test_an_offline_check_imports_nothing_heavy(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "kubevitals", "check", saved(tmp_path, *HEALTHY)]

    log = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True).stderr

    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"django", "kubernetes", "yaml", "celery", "prometheus_client"}


@pytest.mark.slow
def test_running_out_of_memory_is_one_line_and_not_a_finding():
    command = ["sh", "-c", 'ulimit -v 300000; yes | "$0" -m kubevitals check -', sys.executable]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "out of memory" in done.stderr


def test_a_crash_is_not_a_finding(tmp_path, monkeypatch):
    monkeypatch.setattr("kubevitals.commands.check.diagnose", None)

    run = kubevitals("check", saved(tmp_path, *HEALTHY))

    assert (run.code, "TypeError" in run.errors) == (2, True)


def test_a_namespace_that_the_dump_does_not_have_is_an_error(tmp_path):
    dump = saved(tmp_path, *HEALTHY)

    assert kubevitals("check", dump, "-n", HEALTHY[2]["metadata"]["namespace"]).code == 0
    assert kubevitals("check", dump, "-n", "shpo") == (2, "", f"kubevitals: there is no namespace shpo in {dump}\n")


def test_a_chain_of_any_length_is_printed_to_its_end(tmp_path):
    items = [node(), lease()]
    for number in range(1100):
        said = calls.REFUSED.replace("db.data", f"app-{number - 1}.shop") if number else ""
        items += [*calls.app(f"shop/app-{number}", calls.crashing(200, said)), calls.service(f"shop/app-{number}")]

    run = kubevitals("check", saved(tmp_path, *items))

    assert (run.code, run.errors) == (1, "")
    assert "Deployment/shop/app-1099 " in run.output
