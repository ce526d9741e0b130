"""Finding one's way: the index, the OpenAPI document, Swagger UI, and the answer to a wrong address."""

from django.http import HttpResponseBase, HttpResponsePermanentRedirect
from django.urls import get_script_prefix, resolve, reverse
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.views import SpectacularSwaggerSplitView
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView


class Index(APIView):
    schema = None

    def get(self, request: Request) -> Response:
        names = ("docs", "schema", "clusters", "findings", "nodes", "pods", "evictions")
        return Response({name: request.build_absolute_uri(reverse(f"api-{name}")) for name in names})


class Schema(APIView):
    schema = None

    def get(self, request: Request) -> Response:
        document = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
        # Under a sub-path, this is what sends clients to the right place.
        servers = [{"url": get_script_prefix().rstrip("/") or "/"}]
        return Response(document | {"servers": servers})


class Docs(SpectacularSwaggerSplitView):
    url_name = "api-schema"
    template_name = "api/docs.html"


class Unknown(APIView):
    schema = None

    def answer(self, request: Request) -> HttpResponseBase:
        if not request.path.endswith("/") and resolve(f"{request.path_info}/").url_name != "api-unknown":
            return HttpResponsePermanentRedirect(request.get_full_path(force_append_slash=True), preserve_request=True)
        raise NotFound(f"There is no such resource. {reverse('api-docs')} lists them all.")

    get = post = put = patch = delete = answer
