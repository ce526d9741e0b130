"""Check what the other checks stand on. A wrong setting is put aside, so that they can still run."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from importlib import import_module

import django

from health.errors import InputError
from kubevitals.conf.environment import data_folder, secret_key
from kubevitals.doctor.results import Result, failed, ok, warning
from store.config import AlertSettings, Config
from store.config.file import BLANK, config_path, read_settings
from store.config.warnings import config_warnings

LOW_ON_DISK = 2**30
# These make sense only together.
OIDC_PREFIX = "KUBEVITALS_OIDC_"


class Setup:
    def __init__(self) -> None:
        self.config = Config()
        self.has_django = False
        self.wrong_variables: list[str] = []
        self.configuration_results = self._read_config()
        self.folder_results = [self._open_folder()]
        self.configuration_results += self._start_django()

    def check_configuration(self) -> list[Result]:
        # The Kubernetes client is slow to import.
        names = []
        if any(match.cluster for route in self.config.alerts.routes for match in (route.match, *route.exclusions)):
            from workers.targets import watched_targets

            with suppress(InputError):
                names = [target.name for target in watched_targets(self.config, {})]
        doubts = [warning(*each) for each in config_warnings(self.config, names)]
        return [*self.configuration_results, *doubts, *_check_heartbeat(self.config.alerts)]

    def _read_config(self) -> list[Result]:
        path, mend = config_path(), "Correct the file; docs/configuration.md lists its keys."
        try:
            reading = read_settings(path)
        except InputError as error:
            return [failed(str(error), f"{mend} The checks below use the defaults.")]
        self.config = reading.config
        if reading.is_blank:
            return [warning(f"{path}: {BLANK}.", "Is it being rewritten? The checks below use the defaults.")]
        valid = ok(f"{path.absolute()} is valid." if path else "There is no kubevitals.yaml, so the defaults apply.")
        return [failed(str(refusal), mend) for refusal in reading.mistakes] or [valid]

    def _open_folder(self) -> Result:
        try:
            folder = data_folder()
            secret_key(folder)
        except InputError as error:
            self.wrong_variables.append("KUBEVITALS_DATA_DIR")
            stand_in = os.environ["KUBEVITALS_DATA_DIR"] = tempfile.mkdtemp(prefix="kubevitals-doctor-")
            atexit.register(shutil.rmtree, stand_in, ignore_errors=True)
            return failed(str(error), "Name a folder that this user may write to.")
        free = shutil.disk_usage(folder).free
        text = f"{folder} is writable, with {free / 2**30:.1f} GiB free."
        if free < LOW_ON_DISK and not os.environ.get("DATABASE_URL"):
            return warning(text, "Make room, or shorten `retention` in kubevitals.yaml.")
        return ok(text)

    def _start_django(self) -> list[Result]:
        module = os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kubevitals.settings")
        results = []
        while True:
            try:
                import_module(module)
                break
            except InputError as error:
                results.append(failed(str(error), "Correct or unset it; docs/configuration.md lists the variables."))
                blamed = _variables_behind(str(error))
                if not blamed:
                    return results
                self.wrong_variables += blamed
                for name in blamed:
                    del os.environ[name]
        django.setup()
        self.has_django = True
        return results or [ok("The environment variables are valid.")]


def _check_heartbeat(alerts: AlertSettings) -> list[Result]:
    if alerts.heartbeat_url or not any(route.pagerduty or route.alertmanager for route in alerts.routes):
        return []
    text = "Alarms go to a pager, but nobody is paged if kubevitals itself or its database stops."
    return [warning(text, "Set `alerts.heartbeat_url` to an outside service that pages you when the calls stop.")]


def _variables_behind(complaint: str) -> list[str]:
    """A complaint about a variable starts with its name."""
    named = complaint.split()[0].removesuffix(":")
    return [
        name for name in os.environ if name == named or (named.startswith(OIDC_PREFIX) and name.startswith(OIDC_PREFIX))
    ]
