import os
from datetime import timedelta

import pytest

from health.errors import InputError
from health.findings import Severity
from health.policy import Section
from store.config import Config
from store.config.file import current_config, current_refusals, load_config
from store.config.misreadings import Misreadings
from store.config.shape import SettingError, build

GOOD = """\
poll_interval: 30s
rules:
  node-down: &quiet
    thresholds: {lease_silent: 45s}
    severity: {lease-stale: info}
  pod-evicted: {enabled: off}
namespaces:
clusters:
  - name: 2030
    rules: {node-down: *quiet}
reservations:
  memory:
    base: 255Mi
    tiers: [{percent: "25", up_to: 4Gi}, {percent: 2.5}]
"""
SECRET = "https://hooks.example.com/T0/s3cret"
ROUTE = "alerts:\n  routes:\n    - name: a\n      to: a@example.com\n"
WATCHING = "clusters:\n  - name: a\n    watch_namespaces: "
TIERS = "reservations:\n  cpu:\n    tiers:\n"


@pytest.fixture
def config_file(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEVITALS_CONFIG", str(tmp_path / "kubevitals.yaml"))
    return tmp_path / "kubevitals.yaml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_good_file_is_read_however_it_was_saved(config_file, encoding, line_end):
    config_file.write_bytes(GOOD.replace("\n", line_end).encode(encoding))

    config = load_config()

    assert config.poll_interval == timedelta(seconds=30)
    assert config.clusters[0].name == "2030"
    assert config.clusters[0].rules["node-down"].severity == {"lease-stale": Severity.INFO}
    assert config.rules["pod-evicted"].enabled is False
    assert [tier.percent for tier in config.reservations["memory"].tiers] == [25, 2.5]


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n"])
def test_an_empty_file_gives_the_defaults(config_file, text):
    config_file.write_text(text)

    assert load_config() == Config()


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        pytest.param("\npollInterval: 5s", 2, "did you mean 'poll_interval'", id="key"),
        pytest.param("clusters:\n  - name: a\n    contxt: b", 3, r"clusters\[0\].contxt: .* 'context'", id="inner-key"),
        pytest.param("clusters:\n  - context: b", 2, "'name' is missing", id="missing-key"),
        pytest.param("rules:\n  node-dwn: {}", 2, "unknown rule 'node-dwn'; did you mean 'node-down'", id="rule"),
        pytest.param("namespaces:\n  a:\n    rules:\n      pod-evict:", 4, "'pod-evicted'", id="rule-in-namespace"),
        pytest.param("rules:\n  node-down:\n    severity:\n      unreachble: info", 4, "'unreachable'", id="cause"),
        pytest.param("rules:\n  node-down:\n    severity: Warn", 3, "did you mean 'warning'", id="severity"),
        pytest.param("rules:\n  node-down:\n    thresholds:\n      lease: 5s", 4, "unknown threshold", id="threshold"),
        pytest.param("rules:\n  node-down:\n    thresholds: {lease_silent: soon}", 3, "not a duration", id="value"),
        pytest.param("rules:\n  node-down:\n    enabled: maybe", 3, "expected true or false", id="type"),
        pytest.param("poll_interval: -5", 1, "not a duration", id="duration"),
        pytest.param("clusters: prod", 1, "expected a list", id="not-a-list"),
        pytest.param("- a", 1, "expected `key: value` lines", id="not-a-mapping"),
        pytest.param("rules: {}\nrules: {}", 2, "'rules' is given twice", id="duplicate-key"),
        pytest.param("clusters:\n  - name: a\n  - name: a", 3, "'a' is used twice", id="duplicate-cluster"),
        pytest.param(ROUTE + "    - {name: a, to: b@example.com}", 5, "'a' is used twice", id="duplicate-route"),
        pytest.param(ROUTE + "      match: {rule: nodes-*}", 5, "did you mean", id="route-matches-no-rule"),
        pytest.param("reservations:\n  ram: {}", 2, "use one of cpu", id="resource"),
        pytest.param("reservations:\n  memory:\n    base: 1GB", 3, "not a quantity", id="quantity"),
        pytest.param("reservations:\n  memory:\n    per_pod: -1", 3, "negative", id="negative-quantity"),
        pytest.param(TIERS + "      - percent: 120", 4, "0 to 100", id="percent"),
        pytest.param(TIERS + "      - percent: 1\n      - percent: 2", 4, "only the last tier", id="open-tier"),
        pytest.param(TIERS + "      - {percent: 1, up_to: 2}\n" * 2, 5, "higher than the one before", id="tier-order"),
        pytest.param("rules: {}\n---\nrules: {}", 3, "second YAML document", id="two-documents"),
        pytest.param("rules:\n\tnode-down:", 2, "indented with a tab", id="tab"),
        pytest.param("rules:\n\xa0\xa0node-down: {}", 2, "non-breaking", id="non-breaking-indent"),
        pytest.param("# a\xa0\npoll_interval:\xa05s\nrules: {}", 2, "non-breaking", id="non-breaking-after-colon"),
        pytest.param(ROUTE.replace(".com", ".com\xa0"), 4, "non-breaking", id="non-breaking-after-value"),
        pytest.param("clusters: [{name: a\xa0b}]\nrule: {}", 2, "did you mean 'rules'", id="non-breaking-in-name"),
        pytest.param("rule: {}\n\nclusters: [{name: '\xa0'}]", 1, "did you mean", id="non-breaking-further-down"),
        pytest.param(WATCHING + str([f"n{n}" for n in range(21)]), 3, "the limit is 20", id="21-namespaces"),
        pytest.param(WATCHING + "['shop-*']", 3, "with no wildcard", id="glob-to-watch"),
        pytest.param("rules: " + "[" * 201 + "]" * 201, 1, "nested deeper", id="nesting"),
        pytest.param(f"a: &a {'x' * 9000}\nb: [{'*a,' * 200}]", 2, "aliases repeat", id="aliases"),
    ],
)
def test_a_mistake_is_named_with_its_line(config_file, text, line, expected):
    config_file.write_text(text)

    with pytest.raises(InputError, match=rf"kubevitals\.yaml, line {line}: .*{expected}"):
        load_config()


@pytest.mark.parametrize(
    "text",
    [
        f"{ROUTE}      webhok: {SECRET}",
        f"{ROUTE}      webhook: [{SECRET}]",
        f'{ROUTE}      webhook: "{SECRET}',
        f"{ROUTE}      {SECRET}: yes",
        f"{ROUTE}      match: {{severity: '{SECRET}'}}",
        f"poll_interval: {SECRET}",
        f"poll_interval: {SECRET.removeprefix('https://')}",
    ],
)
def test_an_error_never_repeats_a_webhook_address(config_file, text):
    config_file.write_text(text)

    with pytest.raises(InputError) as raised:
        load_config()

    assert "s3cret" not in str(raised.value)
    assert raised.value.__context__ is None


class Window(Section, frozen=True):
    start: int = 0

    def __post_init__(self):
        if self.start > 23:
            raise ValueError("a day has 24 hours")


def test_a_sections_own_check_is_reported_at_its_place():
    with pytest.raises(SettingError, match="a day has 24 hours") as raised:
        build(
            {"night": [{"start": 1}, {"start": 25}]},
            dict[str, tuple[Window, ...]],
            lambda *_: None,
            Misreadings().screened,
        )

    assert raised.value.place == ("night", 1)


def test_a_named_file_must_exist(config_file):
    with pytest.raises(InputError, match=r"kubevitals\.yaml: No such file"):
        load_config()


def test_a_file_that_is_not_utf8_is_refused_at_its_line(config_file):
    config_file.write_bytes("clusters:\n  - name: köln\n".encode("cp1252"))

    with pytest.raises(InputError, match="line 2: it is not UTF-8"):
        load_config()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("poll_interval: oops", "line 1: poll_interval: 'oops' is not a duration"),
        ("retention: {objects: 60}", "60 has no unit"),
        *((blank, "it holds no settings") for blank in ("", "\n", "# being written\n", "---\n", "\ufeff\r\n")),
    ],
)
def test_a_running_service_follows_edits_but_not_mistakes(config_file, text, said):
    seen = []
    for written in ("poll_interval: 20s", text, "poll_interval: 2m 20s", "{}"):
        config_file.write_text(written)
        # As when one write follows another within a tick of the file system's clock.
        os.utime(config_file, (1, 1))
        seen.append((current_config().poll_interval.seconds, [str(each) for each in current_refusals()]))

    assert [seconds for seconds, _ in seen] == [20, 20, 140, 10]
    assert [len(refusals) for _, refusals in seen] == [0, 1, 0, 0]
    assert said in seen[1][1][0]
    assert "The last good settings stay in use" in seen[1][1][0]


def test_a_running_service_keeps_its_settings_while_the_default_file_is_away(tmp_path, monkeypatch):
    monkeypatch.setattr("store.config.file._in_use", {})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kubevitals.yaml").write_text("clusters: [{name: prod}]")
    before = current_config()

    (tmp_path / "kubevitals.yaml").rename(tmp_path / "kubevitals.yaml~")

    assert current_config() == before != Config()


@pytest.mark.parametrize(("written", "hour"), [("08", 8), ("00", 0), ("'07'", 7), ("010", 10)])
def test_a_number_may_start_with_a_zero(config_file, written, hour):
    config_file.write_text(f"alerts:\n  digest_hour: {written}\n")

    assert load_config().alerts.digest_hour == hour
