"""What resources are built on. Authentication, roles, the rate limit and errors come from the REST settings."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from django.db.models import QuerySet
from django.http import HttpResponseBase
from drf_spectacular.utils import OpenApiParameter
from rest_framework.exceptions import NotFound
from rest_framework.generics import GenericAPIView
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from api.access import viewer_of
from api.export import csv_response
from api.parameters import AT, CLUSTER, FORMAT, parameters_of
from store.accounts.viewer import Viewer
from store.models import Role
from store.queries.filter_types import StrictFilterSet
from store.queries.parameters import ParameterError, time_range_from, value_of, viewpoint_from
from store.queries.viewpoint import Viewpoint


class ApiView(GenericAPIView[Any]):
    """Refuses a query parameter that it doesn't declare: a mistyped filter must not pass for an answer."""

    read_role = Role.VIEWER
    write_role = Role.OPERATOR
    # Of a read. Other methods take none.
    parameters: ClassVar[Sequence[OpenApiParameter]] = ()

    @property
    def viewer(self) -> Viewer:
        return viewer_of(self.request)

    @cached_property
    def viewpoint(self) -> Viewpoint:
        """Narrowed to the `cluster` in the path, if there is one."""
        viewpoint = viewpoint_from(self.viewer, self.request.query_params)
        if "cluster" in self.kwargs:
            viewpoint = viewpoint.narrowed_to(self.kwargs["cluster"])
            if not viewpoint.clusters:
                raise NotFound("There is no such cluster.")
        return viewpoint

    def declared_parameters(self) -> list[OpenApiParameter]:
        return list(self.parameters)

    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.declared_parameters()]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if "\0" in request.path:
            raise NotFound("No name holds a NUL character.")
        known = self.parameter_names() if request.method in SAFE_METHODS else []
        for name in request.query_params:
            if name not in known:
                raise ParameterError(
                    name, f"there is no such parameter; this takes {', '.join(sorted(known)) or 'none'}"
                )
        if "range" in request.query_params:
            time_range_from(self.viewpoint, request.query_params)


class ListView(ApiView):
    """A filtered list, in pages or as CSV. Give it `rows`: an ordered queryset, or a short list."""

    parameters: ClassVar[Sequence[OpenApiParameter]] = (CLUSTER, AT)
    filterset_class: ClassVar[type[StrictFilterSet] | None] = None

    def rows(self) -> QuerySet[Any] | Sequence[Any]:
        raise NotImplementedError

    def filtered(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return self.filterset_class(self.request.query_params, rows).filtered() if self.filterset_class else rows

    def declared_parameters(self) -> list[OpenApiParameter]:
        return [*self.parameters, *(parameters_of(self.filterset_class) if self.filterset_class else ()), FORMAT]

    def parameter_names(self) -> list[str]:
        return [*super().parameter_names(), "cursor", "page_size"]

    def get(self, request: Request, **_path: str) -> HttpResponseBase:
        rows: Any = self.rows()
        if isinstance(rows, QuerySet):
            rows = self.filtered(rows)
        if wants_csv(request):
            serializer = self.get_serializer()
            assert isinstance(serializer, Serializer)
            return csv_response(rows, serializer, name=type(self).__name__.removesuffix("List").lower() + "s")
        return self.get_paginated_response(self.get_serializer(self.paginate_queryset(rows), many=True).data)


class DetailView(ApiView):
    """One thing. Give it `find`, which gets the names in the path and returns None if there is no such thing."""

    parameters: ClassVar[Sequence[OpenApiParameter]] = (AT,)

    def find(self, path: Mapping[str, str]) -> object:
        raise NotImplementedError

    def get(self, request: Request, **path: str) -> Response:
        found = self.find(path)
        if found is None:
            raise NotFound("Nothing of that name is known, or was at that time.")
        return Response(self.get_serializer(found).data)


def wants_csv(request: Request) -> bool:
    wanted = value_of(request.query_params, "format")
    if wanted not in ("", "json", "csv"):
        raise ParameterError("format", "it must be json or csv")
    return wanted == "csv" if wanted else request.headers.get("Accept", "").startswith("text/csv")
