"""Views that are given their viewer, once it has the role they need."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse

from dashboard.accounts.roles import View, viewer_of
from dashboard.errors import wrong_parameter
from store.models import Role
from store.queries.parameters import ParameterError


def for_role(role: Role) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **path: Any) -> HttpResponse:
            viewer = viewer_of(request)
            if not viewer.has_role(role):
                raise PermissionDenied
            if "\0" in request.path:
                raise Http404
            try:
                return view(request, viewer, **path)
            except ParameterError as error:
                if error.parameter == "cluster":
                    raise Http404 from error
                return wrong_parameter(request, error)

        return guarded

    return decorate
