import pytest
import trustme

from tests.support.services import KEY, Services
from tests.support.smtp import PASSWORD, MailServer


@pytest.fixture
def service(world, monkeypatch):
    services = Services(world)
    monkeypatch.setenv("TEST_KEY", KEY)
    world.add_nodes(1)
    yield services
    services.stop()


@pytest.fixture
def secure_server(tmp_path, monkeypatch, use_mail_url):
    authority, servers = trustme.CA(), []
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def start(scheme, password="s3cret%2Fpass", issuer=authority):
        servers.append(MailServer(scheme, issuer.issue_cert("127.0.0.1"), login=("ana", PASSWORD)).start())
        use_mail_url(servers[-1].url.replace("://", f"://ana:{password}@"))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
