"""What an expression gives for an object."""

import pytest

from health.checks import answers
from health.checks.answers import Answers
from health.checks.expression import ExpressionError, Run, holds

ENV = [{"name": f"FROM_SECRET_{number}"} for number in range(60)] + [{"name": "PASSWORD", "value": "hunter2"}]
OBJECT = {
    "metadata": {"name": "web", "labels": {"app.kubernetes.io/name": "web"}, "deletionTimestamp": None},
    "spec": {"replicas": 3, "surge": "25%", "paused": False, "env": ENV, "at": "2030-01-01T00:00:00Z"},
}
ANSWERS = {
    "object.spec.replicas == 3 && !object.spec.paused": True,
    "object.spec.replicas > 3": False,
    "object.spec.replicas > 2.5": True,
    "object.spec.surge == 1": False,
    "object.spec.surge != 1": True,
    "object.spec.paused == false": True,
    "object.metadata.name != null": True,
    "object.metadata.name + '-1' == 'web-1'": True,
    "object.metadata.labels['app.kubernetes.io/name'].matches('^w.b$')": True,
    "object.metadata.labels.exists(key, key.startsWith('app.'))": True,
    "object.metadata.labels == {'app.kubernetes.io/name': 'web'}": True,
    "!('team' in object.metadata.labels)": True,
    "timestamp(object.spec.at) + duration('1h') > timestamp('2030-01-01T00:30:00Z')": True,
    "object.spec.env.filter(e, has(e.value)).map(e, e.name) == ['PASSWORD']": True,
    "object.spec.env.all(e, size(e.name) > 3)": True,
    "object.spec.env.all(e, e.value == 'other')": False,
    "object.spec.env.exists(object, object.name == 'PASSWORD') && object.spec.replicas == 3": True,
    "object.spec.env.exists(e, [object.metadata].exists(e, e.name == 'web'))": True,
    "object.spec.env.filter(e, e.name == 'PASSWORD')[0].value == 'hunter2'": True,
    "object.spec.env.map(e, e)[60].value == 'hunter2'": True,
    "object.spec.env.exists_one(e, size(e) == 2)": True,
    "object.metadata.exists(key, key == 'labels') && object.metadata.name == 'web'": True,
    "(object.spec).replicas == 3 && .object.metadata.name == 'web'": True,
    "object['spec'].replicas == 3 && size(object) == 2": True,
    # A field is missing.
    "object.status.conditions.exists(c, c.type == 'Ready')": False,
    "!object.status.conditions.exists(c, c.type == 'Ready')": False,
    "object.status.ready + 1 < object.spec.replicas": False,
    "object.status.a == 1 || object.status.b == 1": False,
    "object.status.ready ? true : true": False,
    "object.status.ready || object.spec.replicas == 3": True,
    "object.metadata.labels['team'] != 'shop'": False,
    "object.spec.env[99].name != ''": False,
    "object.spec.env.exists(e, e.value == 'hunter2')": True,
    "object.spec.env.exists(e, e.value == 'other')": False,
    "size(object.spec.env.filter(e, e.value == 'other')) == 0": False,
    "!has(object.status.ready)": True,
    "has(object.metadata.deletionTimestamp)": False,
}
ERRORS = {
    "object.spec.replicas >": "syntax error at line 1",
    "self.spec.replicas > 1": "`self` is not known",
    "object.metadata.name.split('-') == []": "no function `split`",
    "object.spec.env.exists(e)": "takes a name and an expression",
    'object.metadata.name.matches("(")': "no regular expression",
    "object.spec.env[60].value": "other than true or false",
    "true && int(object.spec.env[60].value) > 1": "line 1, column 9",
    "object.spec.env[60].value > 1": "can't take",
    "object.spec.env[60].value.length > 1": "can't take",
    "object.spec.env.exists(e, e.name)": "can't take",
    "object.spec.replicas.exists(e, true)": "can't take",
    "object.spec.replicas / 0 == 1": "can't take",
    "object.spec.env.all(a, object.spec.env.all(b, object.spec.env.all(c, true)))": "too many steps",
    "size(['x']" + ".map(s, s + s)" * 60 + ") > 0": "too many steps",
}


@pytest.mark.parametrize(("source", "answer"), ANSWERS.items())
def test_answers(source, answer):
    assert holds(source, OBJECT, Run(20_000)) is answer
    assert Answers().of(source, OBJECT)[:2] == (answer, "")


@pytest.mark.parametrize(("source", "words"), ERRORS.items())
def test_an_error_is_told_without_any_value(source, words):
    with pytest.raises(ExpressionError, match=words) as raised:
        holds(source, OBJECT, Run(20_000))
    assert "hunter2" not in str(raised.value)
    assert Answers().of(source, OBJECT)[:2] == (False, str(raised.value))


def test_objects_that_agree_in_what_is_read_are_evaluated_once(monkeypatch):
    evaluated = []
    monkeypatch.setattr(answers, "holds", lambda *given: evaluated.append(given) or holds(*given))
    known, restarts = Answers(), [0, 9, 0, 9, 0, 9.0, "9"]
    pods = [{"status": {"all": [{"id": number, "restarts": each}]}} for number, each in enumerate(restarts)]

    found = [known.of("object.status.all.exists(c, c.restarts == 9)", pod).holds for pod in pods]

    assert found == [False, True, False, True, False, True, False]
    assert len(evaluated) == 4
