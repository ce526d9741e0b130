"""Forms that grant a role, clusters, teams and namespaces. They offer only what the person who fills them in has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest

from dashboard.accounts.roles import viewer_of
from health.errors import InputError
from store.accounts.tokens import LONGEST_TOKEN_NAME
from store.accounts.unknown_names import KnownNames
from store.accounts.viewer import Viewer, viewer_with
from store.models import Role
from store.queries.viewpoint import Viewpoint
from store.scope.names import checked_namespaces, checked_teams

ROLE_LABELS = {
    Role.VIEWER: "Viewer: reads",
    Role.OPERATOR: "Operator: also silences and acknowledges",
    Role.ADMIN: "Admin: also manages users",
}
LIFETIMES = [(7, "7 days"), (30, "30 days"), (90, "90 days"), (365, "A year"), (0, "Never")]
_MOST_WARNINGS = 10


class _Names(forms.CharField):
    def __init__(self, checked: Callable[[list[str]], frozenset[str] | None], *, help_text: str) -> None:
        super().__init__(required=False, help_text=help_text)
        self.checked = checked

    def clean(self, value: object) -> frozenset[str] | None:
        try:
            return self.checked(super().clean(value).replace(",", " ").split())
        except InputError as error:
            raise forms.ValidationError(f"{error}.") from error


class GrantForm(forms.Form):
    role = forms.ChoiceField(initial=Role.VIEWER)
    clusters = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    teams = _Names(checked_teams, help_text="Such as shop, pay. A team has the Namespaces that carry its label.")
    namespaces = _Names(checked_namespaces, help_text="Such as shop, cart-*. Leave both empty for all that you have.")

    def __init__(self, request: HttpRequest, current: Viewer | None = None, **initial: Any) -> None:
        held = sorted(current.clusters or ()) if current else []
        if current:
            initial |= {
                "role": current.role,
                "clusters": held,
                "teams": ", ".join(current.team_names),
                "namespaces": ", ".join(current.namespace_patterns or ()),
            }
        super().__init__(request.POST if request.method == "POST" else None, initial=initial, label_suffix="")
        self.request = request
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
        limits = (given["namespaces"], given["teams"])
        limits = limits if any(limits) else (granter.namespaces, granter.teams)
        return viewer_with(name, given["role"], given["clusters"] or granter.clusters, *limits)

    def warn_of_unknown_names(self, granted: Viewer) -> None:
        unknown = KnownNames(self.granter).unknown_in(granted)
        for each in unknown[:_MOST_WARNINGS]:
            messages.warning(self.request, f"Saved, but {each.words}")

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
