"""Users, and browsers that are signed in as them."""

from django.test import Client

from store.accounts.users import create_user
from store.accounts.viewer import COMMAND_LINE, viewer_with
from store.models import AuditRecord

PASSWORD = "plum-anchor-velvet"


def person(name, role="viewer", clusters=None, password=None, namespaces=None, teams=None):
    return create_user(viewer_with(name, role, clusters, namespaces, teams), COMMAND_LINE, password)


def browser_of(user, **options):
    client = Client(**options)
    client.force_login(user)
    return client


def bearer_of(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"})


def is_let_in(client):
    return client.get("/api/v1/clusters/").status_code == 200


def audited(action):
    return list(AuditRecord.objects.filter(action=action).order_by("pk").values_list("actor", "target", "detail"))
