"""What has no namespace can still be one team's own."""

from alerts.models import IncidentRecord
from tests.accounts.people import browser_of, person
from tests.support.custom_builders import custom, not_ready

API = "aws.crossplane.io/v1"


def test_a_team_sees_its_root_but_not_what_else_that_breaks(world):
    uses = {"providerConfigRef": {"name": "default"}}
    world.add_nodes(1)
    world.put(
        custom(("ProviderConfig", API), "default", "", status=not_ready("error: key of payroll expired")),
        custom(("Bucket", API), "payroll", "", spec=uses, status=not_ready("error: access denied")),
        custom(("Queue", API), "orders", spec=uses, status=not_ready("error: access denied")),
    )
    world.run(60)
    urls = ("/", "/api/v1/findings/", f"/incidents/{IncidentRecord.objects.get().pk}/")

    for name, namespaces, is_shown in (("ada", None, True), ("sam", ["shop"], False)):
        browser = browser_of(person(name, namespaces=namespaces))
        pages = [browser.get(url).content.decode() for url in urls]
        assert [("ProviderConfig" in page, "payroll" in page) for page in pages] == [(True, is_shown)] * len(urls)
