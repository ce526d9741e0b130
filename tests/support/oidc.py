"""A strict OpenID Connect provider on loopback: it checks the client, the callback address and PKCE."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

CLIENT_ID = "kubevitals"
GROUPS = {
    "sre": "admin",
    "staff": "viewer",
    "shop": {"role": "operator", "clusters": ["prod"]},
    "data": {"role": "operator", "clusters": ["lake"]},
}


def new_key():
    return ECKey.generate_key("P-256", {"kid": "current"})


class Provider:
    """`person` is who signs in next. A test may add to `userinfo`, swap `signing_key`, or set a `token_answer`."""

    def __init__(self, base_url):
        self.callback = f"{base_url}/oidc/callback/"
        self.client_secret = secrets.token_hex(16)
        self.key = self.signing_key = new_key()
        self.person, self.userinfo, self.token_answer = {}, {}, None
        self.codes = {}
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.provider = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.environment = {
            "KUBEVITALS_OIDC_ISSUER": self.url,
            "KUBEVITALS_OIDC_CLIENT_ID": CLIENT_ID,
            "KUBEVITALS_OIDC_CLIENT_SECRET": self.client_secret,
            "KUBEVITALS_OIDC_GROUPS": json.dumps(GROUPS),
        }
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def documents(self):
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "userinfo_endpoint": "userinfo"}
        discovery = {name: f"{self.url}/{path}" for name, path in (paths | {"jwks_uri": "keys"}).items()}
        discovery |= {"issuer": self.url, "id_token_signing_alg_values_supported": ["ES256"]}
        return {
            "/.well-known/openid-configuration": discovery,
            "/keys": {"keys": [self.key.as_dict(private=False)]},
            "/userinfo": self.person | self.userinfo,
        }

    def authorize(self, url):
        """Returns the address that the person is sent back to."""
        asked = dict(parse_qsl(urlsplit(url).query))
        assert (asked["client_id"], asked["redirect_uri"]) == (CLIENT_ID, self.callback)
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        code = secrets.token_hex(16)
        self.codes[code] = asked
        return f"{self.callback}?{urlencode({'code': code, 'state': asked['state']})}"

    def exchange(self, form, authorization):
        asked = self.codes[form["code"]]
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        assert (challenge.decode(), form["redirect_uri"]) == (asked["code_challenge"], self.callback)
        assert base64.b64decode(authorization.removeprefix("Basic ")).decode() == f"{CLIENT_ID}:{self.client_secret}"
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + 300, "nonce": asked["nonce"]}
        id_token = jwt.encode({"alg": "ES256", "kid": "current"}, claims | self.person, self.signing_key)
        return self.token_answer or {
            "access_token": secrets.token_hex(16),
            "token_type": "Bearer",
            "id_token": id_token,
        }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server.provider
        if self.path.startswith("/authorize?"):
            self.answer(302, {}, Location=provider.authorize(self.path))
        else:
            self.answer(200 if self.path in provider.documents() else 404, provider.documents().get(self.path))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.answer(200, self.server.provider.exchange(form, self.headers["Authorization"]))

    def answer(self, status, document, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass
