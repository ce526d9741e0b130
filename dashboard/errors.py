"""Error pages, and the same errors as JSON under the API's addresses."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from store.queries.parameters import ParameterError

# The API answers its own errors. These are for those that happen before a request reaches it.
API_CODES = {400: "invalid", 403: "forbidden", 404: "not_found", 500: "server_error"}


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, HTTPStatus.BAD_REQUEST, "The request is too large, malformed, or for another host name.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, HTTPStatus.FORBIDDEN, "Your role doesn't allow this. An admin can change it.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(
        request, HTTPStatus.NOT_FOUND, "There is nothing here. It may have expired, or not have existed at that time."
    )


def server_error(request: HttpRequest) -> HttpResponse:
    return _answer(request, HTTPStatus.INTERNAL_SERVER_ERROR, "kubevitals failed. The web server's log has the cause.")


def wrong_parameter(request: HttpRequest, error: ParameterError) -> HttpResponse:
    without = request.GET.copy()
    without.pop(error.parameter, None)
    return _page(HTTPStatus.BAD_REQUEST, str(error), parameter=error.parameter, retry=f"?{without.urlencode()}")


def _answer(request: HttpRequest, status: HTTPStatus, message: str) -> HttpResponse:
    if request.path_info.startswith("/api/"):
        return JsonResponse({"code": API_CODES[status], "detail": message, "parameter": None}, status=status)
    return _page(status, message)


def _page(status: HTTPStatus, message: str, **content: str) -> HttpResponse:
    # Rendered without the request, so that it needs neither a session nor the database.
    content |= {"heading": status.phrase.capitalize(), "message": message}
    return HttpResponse(render_to_string("error.html", content), status=status)
