"""Views that are given their viewer, once it has the role they need."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse

from dashboard.accounts.roles import View, viewer_of
from dashboard.field_errors import answer_despite_wrong_fields
from store.models import Role


def for_role(role: Role) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **path: Any) -> HttpResponse:
            viewer = viewer_of(request)
            if not viewer.has_role(role):
                raise PermissionDenied
            if "\0" in request.path:
                raise Http404
            return answer_despite_wrong_fields(request, lambda: view(request, viewer, **path))

        return guarded

    return decorate
