"""What a custom resource's status says of its health."""

from health.objects.custom_resource import CustomResource
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say


def own_account(resource: CustomResource) -> Text:
    """A line of evidence."""
    status = resource.status
    said = "; ".join(filter(None, [*(f"{key} {word}" for key, word in status.states.items()), status.message]))
    return say("Its own status says: {said}", said=quote(resource, said)) if said else NOTHING
