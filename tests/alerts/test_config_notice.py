"""A mistake in the file of a running installation is shown and told, while the last good settings go on."""

from tests.accounts.people import browser_of, person
from tests.support.alerting import ONCALL, failing_pod, text_of

ROUTES = [
    {"name": "platform", "to": "platform@example.com", "exclude": {"namespace": "shop"}},
    {"name": "shop", "to": "shop@example.com", "match": {"namespace": "shop"}},
]
BANNER = "The configuration has a mistake"


def told(smtp):
    # The subject holds a temporary path. At some lengths it is folded before its first word, which adds a space.
    return sorted((each["To"], each["Subject"].partition(":")[0].lstrip()) for each in smtp.messages)


def test_a_typo_is_told_to_the_admins_once_a_day_and_stops_no_alert(world, smtp):
    world.add_nodes(1)
    world.configure(routes=ROUTES)
    world.run(10)

    world.configure(rutes=ROUTES)
    world.run(25)
    assert smtp.messages == []
    world.run(300)

    notices = [(each, "Mistake in the configuration") for each in (ONCALL, "platform@example.com")]
    assert told(smtp) == notices
    assert "did you mean 'routes'" in text_of(smtp.messages[0])
    assert "After a restart, kubevitals would not start" in text_of(smtp.messages[0])
    world.skip(86400)
    assert told(smtp) == sorted(notices * 2)
    world.put(failing_pod("web-1"))
    world.run(50)
    assert ("shop@example.com", "[WARNING] prod") in told(smtp)


def test_the_banner_is_for_those_who_see_everything_and_goes_when_it_is_mended(world):
    admin, limited = browser_of(person("ada", "admin")), browser_of(person("eve", "admin", ["prod"]))
    world.run(10)

    world.configure(wait="<b>soon</b>")
    page, limited_page = admin.get("/").text, limited.get("/").text
    world.configure(wait="5s")

    assert BANNER in page
    assert "&lt;b&gt;soon&lt;/b&gt;&#x27; is not a duration" in page
    assert BANNER not in limited_page + admin.get("/").text


def test_a_route_that_is_off_from_the_start_is_told_so(world, smtp, settings):
    settings.ALERT_TO = []
    world.configure(routes=[{"name": "all", "to": "all@example.com", "match": {"namespace": []}}])

    world.run(40)

    assert told(smtp) == [("all@example.com", "Mistake in the configuration")]
    assert "This route matches nothing" in text_of(smtp.messages[0])
