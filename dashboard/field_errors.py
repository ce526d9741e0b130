"""A wrong value in a form's field is shown beside that field, on the page as it would be without the value."""

from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from django.http import Http404, HttpRequest, HttpResponse

from dashboard.errors import wrong_parameter
from store.queries.parameters import ParameterError


@dataclass
class FieldError:
    error: ParameterError
    typed: str
    is_shown: bool = False


def answer_despite_wrong_fields(request: HttpRequest, answer: Callable[[], HttpResponse]) -> HttpResponse:
    """A wrong parameter that the page turns out to have no field for gets an error page."""
    asked, errors = request.GET, field_errors(request)
    response = None
    while response is None:
        try:
            response = answer()
        except ParameterError as error:
            if error.parameter == "cluster":
                raise Http404 from error
            rest = request.GET.copy()
            errors[error.parameter] = FieldError(error, ",".join(rest.pop(error.parameter, [])))
            if error.parameter not in request.GET or request.method == "POST":
                break
            request.GET = rest  # type: ignore[assignment]
    request.GET = asked
    if unshown := [wrong.error for wrong in errors.values() if not wrong.is_shown]:
        return wrong_parameter(request, unshown[0])
    assert response is not None
    if errors:
        response.status_code = HTTPStatus.BAD_REQUEST
    return response


def field_errors(request: HttpRequest) -> dict[str, FieldError]:
    errors: dict[str, FieldError] = vars(request).setdefault("field_errors", {})
    return errors
