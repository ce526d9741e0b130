"""Workloads that can't pull one image, from a registry that works."""

from collections import defaultdict
from collections.abc import Iterator

from health.engine.context import Context
from health.engine.rule import Cause
from health.engine.troubles import Trouble
from health.objects.meta import Ref
from health.pods.explanation import Explanation
from health.pods.failed_pulls import failed_pulls
from health.pods.shared_failures import Failure, error_line
from health.rules.cluster.same_error.groups import Group, Source
from health.text.parts import NOTHING
from health.text.saying import our_words, quote, say
from health.wordings.pull_errors import read_pull_error

# A placeholder is left in for a reason of each pod's own. The others are the registry's.
_NOT_THE_IMAGES = ("not-injected", "registry-down", "registry-dns", "rate-limit", "tls")


def _groups(context: Context) -> Iterator[Group]:
    told: defaultdict[tuple[str, str], list[Failure]] = defaultdict(list)
    untold = defaultdict(list)
    for pull in (pull for pulls in failed_pulls(context).values() for pull in pulls):
        if pull.failure.cause in _NOT_THE_IMAGES or pull.error.is_local:
            continue
        if pull.failure.cause or pull.error.reading:
            told[pull.image, pull.failure.cause].append(pull.failure)
        elif pull.error.is_bare:
            untold[pull.image].append(pull.failure)
    for (image, detail), failures in told.items():
        # Events expire, so some pods show only that they are backing off.
        yield Group(Ref("Image", "", image), failures + untold.pop(image, []), detail)


def _explain(group: Group, context: Context) -> Explanation:
    image = group.shared.name
    told = next((each for each in group.failures if not read_pull_error(each.error, image).is_bare), group.failures[0])
    finding = context.found.get(Trouble.CONTAINER_FAILS, told.pod)
    reading = read_pull_error(told.error, image).reading
    # A wording with placeholders is filled in only for the pod's own finding.
    gist = our_words(reading.wording.why) if reading and "{" not in reading.wording.why else NOTHING
    why = say("can't pull image {image}{gist}", image=quote(told.pod, image), gist=gist and say(": ") + gist)
    return Explanation(why=why, steps=finding.texts.remedy if finding else (), evidence=[error_line(told)])


IMAGE = Source(
    Cause(
        "They can't pull the same image, for a reason that is the image's: its name, its tag or the right to pull it.",
        "Correct the image's name wherever it is set, or publish the image.",
        title="one image failing several workloads",
    ),
    _groups,
    _explain,
)
