import pytest

from tests.support.instance import Instance
from tests.support.smtp import MailServer


@pytest.fixture
def install(tmp_path):
    made = []

    def install(*arguments, **environment):
        made.append(Instance(tmp_path, *arguments, **environment))
        return made[-1]

    yield install
    for instance in made:
        instance.close()


@pytest.fixture
def mail():
    server = MailServer()
    server.start()
    yield server
    server.stop()
