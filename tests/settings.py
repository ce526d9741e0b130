"""The real settings, cut off from whatever the developer's own environment points at."""

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    if name.startswith(("KUBEVITALS_", "KUBERNETES_")) or name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL"):
        del os.environ[name]
_folder = tempfile.mkdtemp(prefix="kubevitals-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
os.environ |= {"KUBEVITALS_DATA_DIR": _folder, "KUBECONFIG": f"{_folder}/no-kubeconfig"}

from kubevitals.settings import *  # noqa: E402, F403
from kubevitals.settings import DATABASES  # noqa: E402

# A file rather than memory, so that threads meet the same locks as in production.
DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
