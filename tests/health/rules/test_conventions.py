"""What every rule keeps to, checked in its source: a mistake in a rare branch would show only in an outage."""

import ast
import re
from datetime import datetime
from importlib import import_module
from pathlib import Path
from string import Formatter

import pytest

import health
from health.engine.diagnosis import diagnose
from health.engine.ordering import in_running_order
from health.pods.evictions import EVICTION_CAUSES
from health.policy import Policy
from health.rules.catalogue import RULES
from tests.support.builders import snapshot_of
from tests.support.cases import ANSWERS, objects_of

ROOT = Path(health.__file__).parent.parent
SOURCES = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for package in ("health", "alerts", "dashboard")
    for path in (ROOT / package).rglob("*.py")
}


def templates_of(node, path):
    """All that the expression can be: a literal, a choice of them, or an entry of a table of its module."""
    match node:
        case ast.Constant(str(template)):
            return [template]
        case ast.IfExp(body=one, orelse=other):
            return templates_of(one, path) + templates_of(other, path)
        case ast.Subscript(ast.Name(name)) | ast.Name(name):
            value = getattr(import_module(".".join(path.with_suffix("").parts)), name)
            return [value] if isinstance(value, str) else list(value.values())
    raise AssertionError("its template can't be checked")


def faults_of(call, path):
    given, templates = {each.arg for each in call.keywords}, templates_of(call.args[0], path)
    wanted = {key for template in templates for _, key, _, _ in Formatter().parse(template) if key is not None}
    if given != wanted:
        yield f"it is given {sorted(map(str, given))} for {sorted(wanted)}"
    for value in (each.value for each in call.keywords):
        if isinstance(value, ast.JoinedStr) or (isinstance(value, ast.Attribute) and value.attr in ("key", "message")):
            yield f"{ast.unparse(value)} would pass for our own words"


def calls_of_say(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "say"]


def test_each_template_has_the_placeholders_that_it_is_given():
    calls, faults = [(call, path) for path, tree in SOURCES.items() for call in calls_of_say(tree)], []
    for call, path in calls:
        try:
            faults += [f"{path}:{call.lineno}: {fault}" for fault in faults_of(call, path)]
        except (AssertionError, AttributeError) as error:
            faults.append(f"{path}:{call.lineno}: {error}")

    assert len(calls) > 300
    assert faults == []


@pytest.mark.parametrize(
    "source", ['say("{a}")', 'say("{a}", a=1, b=2)', 'say("{a}", a=pod.key)', 'say("{a}", a=f"{pod}")']
)
def test_the_check_of_templates_finds_mistakes(source):
    (call,) = calls_of_say(ast.parse(source))

    assert list(faults_of(call, None))


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_rules_files_hold_no_other_rules_id(rule):
    trees = [tree for path, tree in SOURCES.items() if rule.id.replace("-", "_") in path.with_suffix("").parts[2:]]
    strings = {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}

    assert trees
    # Two causes are named like the rule that reports their root.
    assert strings & RULES.keys() <= {rule.id, *rule.causes, *EVICTION_CAUSES}


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_titles_are_a_few_words_with_no_tense(rule):
    titles = [each.title for cause in rule.causes.values() for each in (cause, *cause.details.values())]

    assert [title for title in titles if not 0 < len(title.split()) <= 8] == []
    assert [title for title in titles if re.search(r"\b(is|are|was|were|has|have|can't)\b|[.:]$", title)] == []


@pytest.mark.parametrize("name", [name for name, answer in ANSWERS.items() if "incidents" in answer])
def test_after_is_all_that_the_order_of_rules_needs(name):
    now = datetime.fromisoformat(ANSWERS[name]["at"])
    snapshot = snapshot_of(*objects_of(name), now=now)

    usual, backwards = (
        diagnose(snapshot, now, Policy(), rules=list(in_running_order(rules)))
        for rules in ([*RULES.values()], [*RULES.values()][::-1])
    )

    assert [line for line in backwards.not_checked if " failed" in line] == []
    assert [(f.id, f.cause, f.summary) for f in backwards.findings] == [
        (f.id, f.cause, f.summary) for f in usual.findings
    ]


CHANGES = re.compile(r" (rollout (undo|restart|resume)|delete|edit|patch|scale|create|taint|(un)?cordon|drain|label) ")


@pytest.mark.parametrize("name", [name for name, answer in ANSWERS.items() if "incidents" in answer])
def test_only_what_is_shown_leads_with_a_change_to_the_cluster(name):
    now = datetime.fromisoformat(ANSWERS[name]["at"])

    findings = diagnose(snapshot_of(*objects_of(name), now=now), now, Policy()).findings

    unsure = [each for each in findings if each.certainty != "shown"]
    assert [(f.rule, f.commands[0]) for f in unsure if f.commands and CHANGES.search(f.commands[0])] == []
    assert [f.rule for f in unsure if f.certainty == "likely" and f.severity.is_alarm and not f.commands] == []
    assert [f.rule for f in unsure if f.certainty == "unknown" and "rollout undo" in f.remedy] == []
