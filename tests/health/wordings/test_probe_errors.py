import pytest

from health.wordings.probe_errors import read_probe_error

GET = 'Readiness probe failed: Get "http://10.0.0.4:80/": '
ERRORS = {
    f"{GET}dial tcp 10.0.0.4:80: connect: connection refused": {"not_connected": True},
    f"{GET}context deadline exceeded (Client.Timeout exceeded while awaiting headers)": {"timed_out": True},
    f"{GET}EOF": {"hung_up": True},
    f"{GET}http: server gave HTTP response to HTTPS client": {"port_speaks": "plain HTTP"},
    "Readiness probe failed: HTTP probe failed with statuscode: 503": {"is_unwell": True, "status": "503"},
    'Readiness probe failed: service unhealthy (responded with "NOT_SERVING")': {"is_unwell": True},
    'Liveness probe failed: timeout: failed to connect service "10.0.0.4:80" within 1s': {
        "not_connected": True,
        "timed_out": True,
    },
    'Liveness probe failed: command timed out: "…" timed out after 1s': {"command_timed_out": True, "timed_out": True},
    'Liveness probe errored: OCI runtime exec failed: exec: "check": executable file not found in $PATH': {
        "is_ignored": True,
        "exec_failed": True,
        "is_bad_command": True,
    },
    "Liveness probe failed: ": {},
}


@pytest.mark.parametrize(("message", "facts"), ERRORS.items())
def test_what_a_probes_error_says(message, facts):
    assert {name: value for name, value in read_probe_error(message)._asdict().items() if value} == facts
