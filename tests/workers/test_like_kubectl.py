"""What kubectl reaches, we reach, and in the same way. Every server and proxy here is on loopback."""

import base64
import json
import os
import pty
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.command_line import kubevitals
from tests.support.connecting import kubectl_get, plugin, printing
from tests.support.proxy import answer
from workers.client import connection, credentials
from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.client.kubeconfig import read_kubeconfig


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def our_get(kubeconfig):
    with closing(Connection(read_kubeconfig(str(kubeconfig)).endpoint("lab"))) as opened:
        return opened.get("/version").body.decode()


@contextmanager
def serving(handler, tls=None):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.seen, server.port = True, [], server.server_address[1]
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def tls_from(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


class Impersonated(BaseHTTPRequestHandler):
    """Answers with the request's impersonation headers."""

    def do_GET(self):
        headers = sorted([name.lower(), value] for name, value in self.headers.items() if name.startswith("Imperson"))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(headers).encode())

    def log_message(self, *_):
        pass


def old_certificates(folder):
    """As older EKS and GKE clusters have them: with no key identifiers."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    extensions = {
        "ca": x509.BasicConstraints(ca=True, path_length=None),
        "server": x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]),
    }
    for serial, (name, extension) in enumerate(extensions.items(), 1):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("ca", name))
        period = (now - timedelta(days=1), now + timedelta(days=1))
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), serial, *period)
        certificate = builder.add_extension(extension, critical=name == "ca").sign(key, hashes.SHA256())
        (folder / f"{name}.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    plain = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "server.key").write_bytes(key.private_bytes(*plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.crt", folder / "server.key")
    return context


def intermediate_authority(folder):
    authority = trustme.CA().create_child_ca()
    authority.cert_pem.write_to_path(folder / "ca.crt")
    return tls_from(authority)


@pytest.mark.parametrize("certificates", [old_certificates, intermediate_authority])
def test_certificates_that_go_accepts(control_plane, certificates, tmp_path):
    with serving(Impersonated, certificates(tmp_path)) as server:
        cluster = {"server": f"https://127.0.0.1:{server.port}", "certificate-authority": str(tmp_path / "ca.crt")}
        kubeconfig = control_plane.write_kubeconfig("accepted.conf", **cluster)

        assert kubectl_get(kubeconfig).stdout == our_get(kubeconfig) == "[]"
        with pytest.raises(ClusterError, match="certificate verify failed"):
            our_get(control_plane.write_kubeconfig("other.conf", server=cluster["server"]))


def test_the_certificate_check_can_be_turned_off(control_plane):
    cluster = {"certificate-authority": None, "insecure-skip-tls-verify": True}

    assert "gitVersion" in our_get(control_plane.write_kubeconfig("insecure.conf", **cluster))
    with pytest.raises(ClusterError, match="certificate verify failed"):
        our_get(control_plane.write_kubeconfig("quoted.conf", **cluster | {"insecure-skip-tls-verify": "false"}))


def test_impersonation_is_sent_whole(control_plane):
    extra = {"example.com/cost center%": ["a", "b"]}
    user = {"token": "any", "as": "żaneta", "as-uid": "1042", "as-groups": ["staff", "ops"], "as-user-extra": extra}
    with serving(Impersonated, tls_from(control_plane.authority)) as server:
        kubeconfig = control_plane.write_kubeconfig("as.conf", user=user, server=f"https://127.0.0.1:{server.port}")
        ours, kubectls = json.loads(our_get(kubeconfig)), json.loads(kubectl_get(kubeconfig).stdout)

    assert (len(ours), ours) == (6, kubectls)


def tunnel_to(port):
    """An HTTP and SOCKS5 proxy that notes what it is asked for, and always connects to `port` on loopback."""

    def pipe(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            socket.socket.shutdown(sink, socket.SHUT_RDWR)

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            client, request = self.request, self.request.recv(4096)
            if request.startswith(b"CONNECT"):
                while not request.endswith(b"\r\n\r\n"):
                    request += client.recv(4096)
                reply = b"HTTP/1.1 200 OK\r\n\r\n"
            else:
                for step in (b"\5\2", b"\1\0"):
                    client.sendall(step)
                    request += client.recv(4096)
                reply = b"\5\0\0\1" + bytes(6)
            self.server.seen.append(request)
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                client.sendall(reply)
                threading.Thread(target=pipe, args=(upstream, client), daemon=True).start()
                pipe(client, upstream)

    return Tunnel


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ("http", [b"CONNECT localhost:", base64.b64encode(b"ops:p@ss")]),
        ("https", [b"CONNECT localhost:", base64.b64encode(b"ops:p@ss")]),
        ("socks5", [b"localhost", b"p@ss"]),
    ],
)
def test_a_clusters_own_proxy_gets_its_login_and_the_servers_name(control_plane, monkeypatch, scheme, expected):
    monkeypatch.setenv("NO_PROXY", "*")
    with serving(tunnel_to(control_plane.port), scheme == "https" and tls_from(control_plane.authority)) as proxy:
        cluster = {"proxy-url": f"{scheme}://ops:p%40ss@127.0.0.1:{proxy.port}", "tls-server-name": "127.0.0.1"}
        kubeconfig = control_plane.write_kubeconfig(
            "tunnel.conf", server=f"https://localhost:{control_plane.port}", **cluster
        )

        assert kubectl_get(kubeconfig).returncode == 0
        assert "gitVersion" in our_get(kubeconfig)
    assert [all(part in request for part in expected) for request in proxy.seen] == [True, True]


def test_loopback_is_never_proxied(control_plane, monkeypatch):
    with serving(tunnel_to(control_plane.port)) as proxy:
        for name in ("HTTPS_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")

        assert kubectl_get(control_plane.kubeconfig).stdout == our_get(control_plane.kubeconfig)
    assert proxy.seen == []


def test_the_proxy_from_the_environment_is_used(control_plane, monkeypatch):
    """Only the proxy is told the server's name."""
    with serving(tunnel_to(control_plane.port)) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{proxy.port}")
        cluster = {"server": "https://api.localhost", "tls-server-name": "127.0.0.1"}
        kubeconfig = control_plane.write_kubeconfig("behind.conf", **cluster)

        assert kubectl_get(kubeconfig).stdout == our_get(kubeconfig)
    assert [request.split()[1] for request in proxy.seen] == [b"api.localhost:443"] * 2


@pytest.mark.parametrize("url", ["ftp://ops:hunter2@127.0.0.1", "http://ops:hunter2@127.0.0.1:port", "hunter2"])
def test_a_bad_proxy_url_is_named_without_its_password(control_plane, url):
    run = kubevitals("check", "--kubeconfig", control_plane.write_kubeconfig("bad.conf", **{"proxy-url": url}))

    assert (run.code, "proxy is not valid" in run.errors, "hunter2" in run.errors) == (2, True, False)


@pytest.mark.parametrize(
    ("status", "seconds", "times", "waits", "code"),
    [(429, 32, 3, 3, 0), (503, 1, 10, 10, 0), (429, 1, 11, 10, 2), (429, 32, 4, 3, 2), (429, 3600, 1, 0, 2)],
)
def test_check_waits_as_the_server_asks_for_up_to_two_minutes(
    lab, proxy, monkeypatch, status, seconds, times, waits, code
):
    slept = []
    monkeypatch.setattr(connection, "time", SimpleNamespace(sleep=slept.append, monotonic=connection.time.monotonic))
    proxy.inject(answer(status, Retry_After=str(seconds)), "/api/v1/pods", times=times)

    run = kubevitals("check", "--kubeconfig", proxy.kubeconfig, "--fail-on", "never")

    assert (run.code, slept) == (code, [seconds] * waits)


@contextmanager
def standard_input(*, is_terminal):
    if not is_terminal:
        yield subprocess.DEVNULL
        return
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as file:
        keys.write(b"123456\n")
        yield file


def check_command(kubeconfig):
    return [sys.executable, "-m", "kubevitals", "check", "--kubeconfig", kubeconfig, "--fail-on", "never"]


@pytest.mark.parametrize(
    ("mode", "is_terminal", "typed"),
    [("IfAvailable", True, "123456\n"), ("IfAvailable", False, ""), ("Never", True, ""), ("Always", True, "123456\n")],
)
def test_a_plugin_is_told_and_given_what_kubectl_gives_it(control_plane, tmp_path, mode, is_terminal, typed):
    script = (
        "import json, os, sys\n"
        "print(json.dumps([json.loads(os.environ['KUBERNETES_EXEC_INFO']), sys.stdin.readline()]), file=sys.stderr)\n"
    ) + printing({"token": control_plane.tokens["admin"]})
    user = plugin(tmp_path, script, interactiveMode=mode, provideClusterInfo=True)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab"}}]
    kubeconfig = control_plane.write_kubeconfig("asking.conf", user=user, extensions=extensions)

    with standard_input(is_terminal=is_terminal) as stdin:
        kubectls = kubectl_get(kubeconfig, stdin=stdin)
    with standard_input(is_terminal=is_terminal) as stdin:
        ours = subprocess.run(check_command(kubeconfig), stdin=stdin, capture_output=True, timeout=120)

    assert json.loads(ours.stderr) == json.loads(kubectls.stderr)
    assert (ours.returncode, json.loads(ours.stderr)[1]) == (0, typed)


def test_a_plugin_that_needs_a_terminal_is_not_run_without_one(control_plane, tmp_path):
    user = plugin(tmp_path, printing({"token": control_plane.tokens["admin"]}), interactiveMode="Always")
    kubeconfig = control_plane.write_kubeconfig("always.conf", user=user)

    assert "not a terminal" in kubectl_get(kubeconfig).stderr
    with pytest.raises(ClusterError, match="has no terminal"):
        our_get(kubeconfig)


def test_a_sign_in_prompt_is_shown_while_the_plugin_waits(control_plane, tmp_path):
    os.mkfifo(browser := tmp_path / "browser")
    script = f"import sys\nprint('Enter the code ABCD', file=sys.stderr, flush=True)\nopen({str(browser)!r}).read()\n"
    user = plugin(tmp_path, script + printing({"token": control_plane.tokens["admin"]}))
    command = check_command(control_plane.write_kubeconfig("device.conf", user=user))

    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        assert run.stderr.readline() == b"Enter the code ABCD\n"
        browser.write_text("signed in")

    assert run.returncode == 0


def test_a_poll_that_gives_up_on_a_plugin_quotes_its_prompt(control_plane, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(credentials, "EXEC_TIMEOUT_SECONDS", 2)
    user = {"exec": {"command": "sh", "args": ["-c", "echo Sign in first >&2; sleep 600"]}}

    with pytest.raises(ClusterError, match="gave no answer in 2 s: Sign in first"):
        our_get(control_plane.write_kubeconfig("waiting.conf", user=user))
    assert capfd.readouterr().err == ""
