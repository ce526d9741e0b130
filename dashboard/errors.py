"""Error pages, and the same errors as JSON under the API's addresses."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from store.queries.parameters import ParameterError

# The API answers its own errors. These are for those that happen before a request reaches it.
API_CODES = {
    400: "invalid",
    403: "forbidden",
    404: "not_found",
    413: "too_large",
    429: "rate_limited",
    500: "server_error",
}


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_answer(
        request, HTTPStatus.BAD_REQUEST, "The request is too large, malformed, or for another host name."
    )


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_answer(request, HTTPStatus.FORBIDDEN, "Your role doesn't allow this. An admin can change it.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    retry = _retry_without(request, "at")
    message = "There was nothing here at that time." if retry else "There is nothing here. It may have expired."
    return error_answer(request, HTTPStatus.NOT_FOUND, message, **retry)


def server_error(request: HttpRequest) -> HttpResponse:
    return error_answer(
        request, HTTPStatus.INTERNAL_SERVER_ERROR, "kubevitals failed. The web server's log has the cause."
    )


def wrong_parameter(request: HttpRequest, error: ParameterError) -> HttpResponse:
    return _page(HTTPStatus.BAD_REQUEST, str(error), **_retry_without(request, error.parameter))


def _retry_without(request: HttpRequest, parameter: str) -> dict[str, str]:
    without = request.GET.copy()
    return {"parameter": parameter, "retry": f"?{without.urlencode()}"} if without.pop(parameter, None) else {}


def error_answer(request: HttpRequest, status: HTTPStatus, message: str, **content: str) -> HttpResponse:
    if request.path_info.startswith("/api/"):
        return JsonResponse({"code": API_CODES[status], "detail": message, "parameter": None}, status=status)
    return _page(status, message, **content)


def _page(status: HTTPStatus, message: str, **content: str) -> HttpResponse:
    # Rendered without the request, so that it needs neither a session nor the database.
    content |= {"heading": status.phrase.capitalize(), "message": message}
    return HttpResponse(render_to_string("error.html", content), status=status)
