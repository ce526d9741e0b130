import pytest

from api.errors import CODES
from dashboard import errors


def test_a_failure_gets_a_page_that_needs_no_database(rf):
    answer = errors.server_error(rf.get("/pods/"))

    assert answer.status_code == 500
    assert b"log has the cause" in answer.content


def test_errors_before_the_api_have_the_apis_own_codes():
    assert errors.API_CODES.items() <= CODES.items()


@pytest.mark.parametrize(
    ("handler", "status", "code"),
    [(errors.bad_request, 400, "invalid"), (errors.forbidden, 403, "forbidden"), (errors.not_found, 404, "not_found")],
)
def test_under_the_api_an_error_is_json(rf, handler, status, code):
    answer = handler(rf.get("/api/v1/pods/"), Exception("a secret"))

    assert (answer.status_code, answer["Content-Type"]) == (status, "application/json")
    assert f'"code": "{code}"'.encode() in answer.content
    assert b"secret" not in answer.content
