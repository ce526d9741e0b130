"""Why a cluster could not be read."""

from datetime import timedelta

from health.errors import InputError
from health.text.redaction import redacted


class ClusterError(Exception):
    """`cause` is one of `cluster-blind`'s. The message never holds a credential."""

    def __init__(self, cause: str, message: str, *, status: int = 0, retry_after: timedelta = timedelta()) -> None:
        super().__init__(redacted(message))
        self.cause = cause
        self.status = status
        self.retry_after = retry_after

    def for_a_command(self, cluster: str, hint: str = "") -> InputError:
        return InputError(f"cluster {cluster} ({self.cause}): {self}{hint}")
