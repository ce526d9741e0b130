"""The list of incidents."""

import pytest
from django.utils import timezone

from store.queries.parameters import as_parameter
from tests.accounts.people import browser_of, person
from tests.dashboard.figures import totals_on
from tests.dashboard.reading import text_of
from tests.support.outages import Served


@pytest.fixture
def reader(world, monkeypatch):
    monkeypatch.setattr(timezone, "now", world.clock)
    world.add_nodes(1)
    return browser_of(person("ada"))


def test_open_ones_of_one_severity_come_by_their_impact(world, reader):
    workloads = [Served(world, f"of{size}", *["worker-1"] * size) for size in (4, 2, 5)]
    for each in workloads:
        world.run(20)
        each.crash(world.seconds)
    world.run(60)

    rows = reader.get("/alerts/").context["page"]

    assert [(row.severity, row.title[:8]) for row in rows] == [("warning", f"shop/of{size}") for size in (2, 4, 5)]


def test_rewound_it_has_as_open_what_has_ended_since(world, reader):
    web = Served(world, "web", "worker-1", "worker-1")
    world.run(10)
    web.crash(world.seconds)
    world.run(60)
    then = as_parameter(world.clock())
    world.run(10)
    web.ready(world.seconds)
    world.run(900)

    assert [totals_on(reader, f"/alerts/?at={at}")["count"] for at in ("", then)] == ["0", "1"]
    assert "Ended" not in text_of(reader, "/alerts/", "list", at=then)
