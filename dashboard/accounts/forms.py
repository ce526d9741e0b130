"""Forms that grant a role and clusters. They offer only what the person who fills them in has."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.http import HttpRequest

from dashboard.accounts.roles import viewer_of
from health.errors import InputError
from store.accounts.tokens import LONGEST_TOKEN_NAME
from store.accounts.viewer import Viewer, viewer_with
from store.models import Role
from store.queries.viewpoint import Viewpoint
from store.scope.grants import checked_namespaces

ROLE_LABELS = {
    Role.VIEWER: "Viewer: reads",
    Role.OPERATOR: "Operator: also silences and acknowledges",
    Role.ADMIN: "Admin: also manages users",
}
LIFETIMES = [(7, "7 days"), (30, "30 days"), (90, "90 days"), (365, "A year"), (0, "Never")]


class GrantForm(forms.Form):
    role = forms.ChoiceField(initial=Role.VIEWER)
    clusters = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    namespaces = forms.CharField(required=False, help_text="Such as shop, cart-*. Leave it empty for all of yours.")

    def __init__(self, request: HttpRequest, current: Viewer | None = None, **initial: Any) -> None:
        held = sorted(current.clusters or ()) if current else []
        if current:
            initial |= {
                "role": current.role,
                "clusters": held,
                "namespaces": ", ".join(current.namespace_patterns or ()),
            }
        super().__init__(request.POST if request.method == "POST" else None, initial=initial, label_suffix="")
        self.granter = granter = viewer_of(request)
        known = {cluster.name for cluster in Viewpoint(granter).clusters.values()}
        names = sorted(known.union(held, granter.clusters or ()))
        fields: dict[str, Any] = self.fields
        fields["role"].choices = [(role, label) for role, label in ROLE_LABELS.items() if granter.has_role(role)]
        fields["clusters"].choices = [(name, name) for name in names]
        fields["clusters"].help_text = (
            "Tick none for all, future ones too." if granter.clusters is None else "Tick none for all of these."
        )

    def granted_to(self, name: str) -> Viewer:
        given, granter = self.cleaned_data, self.granter
        return viewer_with(
            name, given["role"], given["clusters"] or granter.clusters, given["namespaces"] or granter.namespaces
        )

    def clean_namespaces(self) -> frozenset[str] | None:
        try:
            return checked_namespaces(self.cleaned_data["namespaces"].replace(",", " ").split())
        except InputError as error:
            raise forms.ValidationError(f"{error}.") from error

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add_error(None, f"Not saved: {error}.")


class TokenForm(GrantForm):
    name = forms.CharField(max_length=LONGEST_TOKEN_NAME, help_text="What will use it.")
    days = forms.TypedChoiceField(label="Expires", choices=LIFETIMES, coerce=int, initial=90)
    field_order = ["name", "role", "days"]


class NewUserForm(GrantForm):
    name = forms.CharField(max_length=150)
    field_order = ["name"]


class UserForm(GrantForm):
    is_active = forms.BooleanField(
        label="Account",
        required=False,
        widget=forms.Select(choices=[(True, "Active"), (False, "Disabled")]),
        help_text="Disabling it also revokes its tokens.",
    )
    field_order = ["is_active"]
