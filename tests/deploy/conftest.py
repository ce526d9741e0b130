from tests.system.conftest import install, mail  # noqa: F401
