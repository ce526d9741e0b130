import os

import pytest
import yaml

from health.errors import InputError
from store.config import ClusterConfig, Config
from workers.client.kubeconfig import read_kubeconfig
from workers.targets import (
    CONTEXTS_VARIABLE,
    PINNED_CONTEXT_VARIABLE,
    check_targets,
    pin_current_context,
    watched_targets,
)


def write(path, *contexts, current=None, server="https://127.0.0.1:1"):
    document = {
        "current-context": current,
        "clusters": [{"name": name, "cluster": {"server": server}} for name in contexts],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "shared"}} for name in contexts],
    }
    path.write_text(yaml.safe_dump(document))
    return str(path)


@pytest.fixture(autouse=True)
def two_contexts(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", write(tmp_path / "config", "prod", "staging", current="prod"))
    monkeypatch.setenv(PINNED_CONTEXT_VARIABLE, "")


def test_one_wrong_context_among_several_is_a_warning_and_all_wrong_is_an_error(caplog):
    wrong = ClusterConfig(name="mistyped")

    targets = check_targets(Config(clusters=(wrong, ClusterConfig(name="prod"))), {})

    assert [target.name for target in targets] == ["mistyped", "prod"]
    assert "mistyped can't be watched" in caplog.text
    with pytest.raises(InputError, match="no context 'mistyped'"):
        check_targets(Config(clusters=(wrong, ClusterConfig(name="absent"))), {})


def test_of_several_files_the_first_to_set_a_value_wins(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    users = tmp_path / "other" / "users"
    users.write_text("users: [{name: shared, user: {client-key: keys/me.pem}}]")
    first = write(tmp_path / "first", "prod", current="prod", server="https://127.0.0.1:1")
    second = write(tmp_path / "second", "prod", "edge", current="edge", server="https://127.0.0.1:2")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([str(tmp_path / "absent"), first, second, str(users)]))

    merged = read_kubeconfig()

    assert (merged.current_context, sorted(merged.contexts)) == ("prod", ["edge", "prod"])
    assert merged.endpoint("prod").cluster["server"] == "https://127.0.0.1:1"
    assert merged.endpoint("edge").user == {"client-key": str(tmp_path / "other/keys/me.pem")}


@pytest.mark.parametrize(
    ("flags", "configured", "expected"),
    [
        pytest.param("", [], [("prod", "prod")], id="the-current-context"),
        pytest.param("", [{"name": "staging"}], [("staging", "staging")], id="a-name-that-is-a-context"),
        pytest.param("", [{"name": "eu", "context": "prod"}], [("eu", "prod")], id="a-name-of-its-own"),
        pytest.param(
            "staging\nprod", [{"name": "eu", "context": "prod"}], [("staging", "staging"), ("eu", "prod")], id="flags"
        ),
    ],
)
def test_which_clusters_are_watched(monkeypatch, flags, configured, expected):
    if flags:
        monkeypatch.setenv(CONTEXTS_VARIABLE, flags)
    config = Config(clusters=tuple(ClusterConfig(**entry) for entry in configured))

    assert [(target.name, target.context) for target in check_targets(config, {})] == expected


def watched(config, in_use):
    return [(target.name, target.context) for target in watched_targets(config, in_use)]


def test_switching_the_current_context_later_does_not_move_the_watch(tmp_path):
    watched(Config(), {})

    write(tmp_path / "config", "prod", "staging", current="staging")

    assert watched(Config(), {}) == [("prod", "prod")]


@pytest.mark.parametrize(
    ("in_use", "expected"),
    [
        pytest.param({"staging": "staging"}, "staging", id="what-the-others-watch"),
        pytest.param({"gone": "gone"}, "prod", id="no-longer-in-the-kubeconfig"),
        pytest.param({"eu": "staging"}, "prod", id="from-a-list-that-was-removed"),
    ],
)
def test_a_worker_that_starts_later_with_no_list_keeps_the_context(in_use, expected):
    assert watched(Config(), in_use) == [(expected, expected)]


@pytest.mark.parametrize(
    ("earlier", "has_incident", "expected"),
    [("staging", True, ["prod", "staging"]), ("staging", False, ["prod"]), ("gone", True, ["prod"])],
)
def test_run_takes_the_current_context_and_keeps_an_earlier_one_that_has_an_incident(earlier, has_incident, expected):
    pin_current_context(Config())

    targets = watched_targets(Config(), {earlier: earlier}, lambda name: has_incident)

    assert [target.name for target in targets] == expected


@pytest.mark.parametrize(
    ("entry", "used", "expected"),
    [
        pytest.param({"name": "edge"}, "", "b", id="first-start"),
        pytest.param({"name": "edge"}, "a", "a", id="after-use-context"),
        pytest.param({"name": "edge"}, "gone", "b", id="a-new-file"),
        pytest.param({"name": "edge", "context": "b"}, "a", "b", id="named-in-the-configuration"),
        pytest.param({"name": "a"}, "b", "a", id="a-context-of-its-name"),
    ],
)
def test_a_cluster_with_its_own_file_keeps_the_context_that_it_started_with(tmp_path, entry, used, expected):
    cluster = ClusterConfig(kubeconfig=write(tmp_path / "own", "a", "b", current="b"), **entry)

    assert watched(Config(clusters=(cluster,)), {cluster.name: used}) == [(cluster.name, expected)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("users:\n- name: a\n  user: {token: hunter2: [", "not valid YAML at line 3", id="broken-yaml"),
        pytest.param("just text", "is not a kubeconfig", id="text"),
        pytest.param("kind: Pod", "is not a kubeconfig", id="a-manifest"),
        pytest.param("contexts: 3", "must be lists of named entries", id="wrong-shape"),
        pytest.param("users: [{user: {token: hunter2}}]", "must be lists of named entries", id="no-name"),
        pytest.param("", "no kubeconfig with a context", id="empty"),
        pytest.param(
            "contexts: [{name: a, context: {cluster: b}}]",
            "no current context; give --context, one of a",
            id="no-current",
        ),
        pytest.param("current-context: a\ncontexts: [{name: a, context: {cluster: b}}]", "no http", id="no-server"),
        pytest.param("current-context: z\ncontexts: [{name: a}]", "no context 'z'.*it has a", id="unknown-context"),
    ],
)
def test_a_wrong_kubeconfig_is_named_without_quoting_it(tmp_path, content, message):
    (tmp_path / "config").write_text(content)

    with pytest.raises(InputError, match=message) as raised:
        check_targets(Config(), {})

    assert "hunter2" not in str(raised.value)
