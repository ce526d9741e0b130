import shutil

import pytest

from tests.support.instance import Instance
from tests.support.smtp import MailServer


class _MigratedInstance(Instance):
    """The servers find an SQLite database that is already migrated, which saves seconds."""

    def call(self, *arguments):
        self._prepare_for(arguments[0])
        return super().call(*arguments)

    def start(self, *arguments):
        self._prepare_for(arguments[0])
        return super().start(*arguments)

    def _prepare_for(self, command):
        is_server = command in ("run", "web", "worker", "beat")
        if is_server and "DATABASE_URL" not in self.environment and not self.database.exists():
            self.database.parent.mkdir(exist_ok=True)
            shutil.copy(self.migrated, self.database)


@pytest.fixture
def install(tmp_path, migrated_sqlite):
    """With `first_start`, `run` makes its data folder and database itself."""
    made = []

    def install(*arguments, first_start=False, **environment):
        made.append((Instance if first_start else _MigratedInstance)(tmp_path, *arguments, **environment))
        made[-1].migrated = migrated_sqlite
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
