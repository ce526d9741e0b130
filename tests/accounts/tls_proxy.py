"""A loopback TLS proxy that serves a web server under a sub-path."""

import ssl
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

PREFIX = "/tools/vitals"


class TlsProxy:
    """If `rewrites`, it strips the prefix, names the web server in `Host`, and adds no header to say so."""

    def __init__(self, upstream_port):
        self.upstream_port = upstream_port
        self.rewrites = False
        self.authority = trustme.CA()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.authority.issue_cert("localhost").configure_cert(context)
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.socket = context.wrap_socket(self.server.socket, server_side=True, do_handshake_on_connect=False)
        self.server.proxy = self
        # Browsers drop spare connections.
        self.server.handle_error = lambda *_: None
        self.url = f"https://localhost:{self.server.server_port}{PREFIX}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy = self.server.proxy
        if not self.path.startswith(f"{PREFIX}/"):
            return self.send_error(404)
        path, headers = self.path, dict(self.headers)
        if proxy.rewrites:
            path, headers["Host"] = path.removeprefix(PREFIX), "web:8000"
        else:
            headers |= {"X-Forwarded-Proto": "https", "X-Forwarded-For": self.client_address[0]}
        upstream = HTTPConnection("127.0.0.1", proxy.upstream_port, timeout=60)
        upstream.request(self.command, path, self.rfile.read(int(self.headers.get("Content-Length", 0))), headers)
        answer = upstream.getresponse()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name not in ("Connection", "Transfer-Encoding"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.read())
        return upstream.close()

    do_POST = do_GET

    def log_message(self, *_):
        pass
