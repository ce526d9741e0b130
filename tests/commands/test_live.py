from tests.support.command_line import kubevitals
from tests.support.polling import grant_reader
from tests.support.processes import eventually, free_port

GREEDY = {"containers": [{"name": "app", "image": "registry.example/app:1", "resources": {"requests": {"cpu": "4"}}}]}


def test_check_and_whatif_read_the_cluster_in_kubeconfig(lab, monkeypatch):
    lab.add_node("worker-1")
    lab.add_pod("greedy", "worker-1", spec=GREEDY)
    monkeypatch.setenv("KUBECONFIG", str(lab.api.kubeconfig))

    check, drain = kubevitals("check", "-o", "json"), kubevitals("whatif", "drain", "worker-1")

    [finding] = [finding for finding in check.report["findings"] if finding["severity"] != "info"]
    assert (check.code, finding["rule"], finding["cause"]) == (1, "node-overcommitted", "requests")
    assert "--context lab" in finding["remedy"]
    assert "default/greedy" in drain.output


def test_a_refused_optional_kind_is_listed_as_not_checked(lab):
    kubeconfig = grant_reader(lab.api, "nodes", "pods")

    def not_checked():
        run = kubevitals("check", "--kubeconfig", kubeconfig, "-o", "json")
        return run.code == 0 and [line for line in run.report["not_checked"] if "Leases is forbidden" in line]

    assert "judged from node conditions only" in eventually(not_checked)[0]


def test_an_unreachable_cluster_is_an_error_and_not_a_clean_bill(control_plane):
    kubeconfig = control_plane.write_kubeconfig("dead.conf", server=f"https://127.0.0.1:{free_port()}")

    run = kubevitals("check", "--kubeconfig", kubeconfig)

    assert (run.code, run.output, len(run.errors.splitlines())) == (2, "", 1)
    assert "Connection refused" in run.errors
