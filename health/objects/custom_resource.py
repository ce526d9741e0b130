"""What is kept of any custom resource: its metadata, its status in brief, and a few names and flags of its spec."""

from health.objects.index import Index
from health.objects.meta import Condition, Fields, KubeObject, WithMessage


class CustomCondition(Condition, frozen=True):
    observed_generation: int = 0
    # Cluster API and Knative give a condition the severity Info if it is no fault.
    is_harmless: bool = False


class CustomStatus(WithMessage, frozen=True):
    conditions: tuple[CustomCondition, ...] = ()
    # What it says in a word, by the field's name: `phase`, `state`, `health`.
    states: dict[str, str] = {}
    observed_generation: int = 0
    # It has a field for the time at which it ended, as what runs once does.
    is_a_run: bool = False
    # The node that it stands for.
    node: str = ""


class Mention(Fields, frozen=True):
    """An object that it refers to. The kind has no group, and may be only the field's name: `secretStore`."""

    kind: str
    name: str
    namespace: str = ""


class CustomResource(KubeObject, frozen=True):
    # With its group: `Cluster.postgresql.cnpg.io`.
    kind: str = ""  # type: ignore[misc]
    status: CustomStatus = CustomStatus()
    replicas: int | None = None
    # Or suspended, hibernated or stopped: on purpose.
    is_paused: bool = False
    refers_to: tuple[Mention, ...] = ()
    # The names of the Secrets that it may be meant to make.
    secrets: tuple[str, ...] = ()


CUSTOM_BY_NAME: Index[CustomResource, str] = Index(CustomResource, keys=lambda resource: (resource.name,))
