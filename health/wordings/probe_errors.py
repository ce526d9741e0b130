"""What the kubelet's event says about a failed probe."""

import re
from functools import lru_cache
from typing import NamedTuple

# What the prober heard, and what the port therefore speaks.
_OTHER_PROTOCOLS = {
    r"HTTP response to HTTPS client": "plain HTTP",
    r"does not look like a TLS handshake": "no TLS",
    r'malformed HTTP \w+( code)? "\\x15\\x03|HTTP request to an HTTPS': "HTTPS",
    r'malformed HTTP \w+( code)? "\\x00\\x00': "gRPC or HTTP/2",
    r"malformed HTTP (response|status|version)": "no HTTP",
    r"frame too large|looked like an HTTP/1": "HTTP/1, not gRPC",
}


class ProbeError(NamedTuple):
    # The kubelet could not run the probe, and so throws its result away.
    is_ignored: bool
    # The runtime could not start an exec probe's command, and whether that is because of the command itself.
    exec_failed: bool
    is_bad_command: bool
    command_timed_out: bool
    # A gRPC probe reports a closed port as a timeout, so both may be true.
    not_connected: bool
    timed_out: bool
    # The port took the connection, and then rejected the request.
    hung_up: bool
    # The program answered that it is not well. `status` is empty unless it did so in HTTP.
    is_unwell: bool
    status: str
    # Empty unless the answer shows that it is not the probe's protocol.
    port_speaks: str


@lru_cache(maxsize=4096)
def read_probe_error(message: str) -> ProbeError:
    def says(pattern: str) -> bool:
        return re.search(pattern, message) is not None

    exec_failed = says(r"OCI runtime exec failed|executable file .{0,200}not found|exec failed: ")
    status = re.search(r"statuscode: (\d+)", message)
    return ProbeError(
        is_ignored=says("probe errored"),
        exec_failed=exec_failed,
        is_bad_command=exec_failed and says("not found|no such file|permission denied"),
        command_timed_out=says('command timed out|" timed out'),
        not_connected=says("connection refused|failed to connect service|actively refused"),
        timed_out=says("(?i)timed out|timeout|deadline exceeded"),
        hung_up=says(r"statuscode: 400|\bEOF\b|connection reset by peer"),
        is_unwell=says("statuscode|service unhealthy"),
        status=status[1] if status else "",
        port_speaks=next((protocol for heard, protocol in _OTHER_PROTOCOLS.items() if says(heard)), ""),
    )
