"""Reducing the statuses of a run to one status for each file, in terms that its volunteer may see."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePosixPath

from geoannot.core.file_status import FileStatus
from geoannot.core.ride import Problem
from geoannot.pipeline.summary import format_status_row
from geoannot.readers.discovery import Source
from geoannot.readers.rider_layout import UPLOAD_DIRECTORY_PATTERN
from geoannot.storage.upload_index import Assessment

_ORGANISER_ADVICE = "Ask the organiser, who may be able to make it readable."
_SERVER_FAULT = "The server failed to read the file. The organiser can see the cause."
_VOLUNTEER_MESSAGES = frozendict(
    bug=_SERVER_FAULT,
    unreadable=_SERVER_FAULT,
    rider_file="The organiser's settings for your rides are invalid. The organiser can see the cause.",
    crashed="The server failed to read the file, which may be too large. Send it in smaller parts.",
    outside_map="The ride lies outside the area of this campaign, or away from all its streets.",
    photos_extra_missing=(
        "This server does not analyse photos until the organiser installs geoannot's extra `photos`. "
        "The photo is kept until then."
    ),
    photo_model_unavailable=(
        "The server could not download its photo model. The photo is kept, and the next update tries again."
    ),
)
"""Replacements for the messages that are addressed to the operator, by problem code."""
_OPERATOR_TERMS = re.compile(r"job file|column mapping|(?<!\S)--[a-z]|pip install")
_SENTENCE_BOUNDARY = re.compile(r"(?<=\.) (?=[A-Z])")

_STATE_PRECEDENCE = ("outlier", "waiting", "published", "withheld", "photo", "paired", "unused")
"""An archive has the first of these states that any of its recordings has."""
_MAX_MESSAGE_COUNT = 20


def format_volunteer_message(problem: Problem) -> str:
    """Format `problem` without advice that only the operator can follow."""
    if problem.code in _VOLUNTEER_MESSAGES:
        return _VOLUNTEER_MESSAGES[problem.code]
    message = problem.message.replace("the map extract", "the area of this campaign")
    message = message.replace("one in another directory", "one that the campaign already has")
    sentences = _SENTENCE_BOUNDARY.split(message)
    retained = [sentence for sentence in sentences if not _OPERATOR_TERMS.search(sentence)]
    return message if retained == sentences else " ".join([*retained, _ORGANISER_ADVICE])


def summarize_messages(messages_by_file: Sequence[tuple[str, Sequence[str]]]) -> tuple[str, ...]:
    """List each distinct message once, after its recordings' names or count if there are several."""
    files_by_message = defaultdict(list)
    for file, messages in messages_by_file:
        for message in messages:
            files_by_message[message].append(PurePosixPath(file).name)
    if len(messages_by_file) == 1:
        return tuple(files_by_message)
    lines = [
        f"{', '.join(files) if len(files) <= 3 else f'{len(files):,} recordings'}: {message}"
        for message, files in files_by_message.items()
    ]
    if (excess_count := len(lines) - _MAX_MESSAGE_COUNT) > 0:
        lines[_MAX_MESSAGE_COUNT:] = [f"There are {excess_count:,} more remarks."]
    return tuple(lines)


def add_private_outliers(statuses: Iterable[FileStatus], private: Iterable[FileStatus]) -> list[FileStatus]:
    """Copy the problem ``outlier`` from `private` to unpublished rides, which a public run cannot test."""
    outliers = {
        status.file: problem for status in private for problem in status.problems if problem.code == "outlier"
    }
    return [
        status._replace(problems=(outliers[status.file], *status.problems))
        if status.file in outliers
        and not status.published_km
        and outliers[status.file] not in status.problems
        else status
        for status in statuses
    ]


def assess_files(
    statuses: Iterable[FileStatus], sources: Iterable[Source], roots: Sequence[Path], riders: Collection[str]
) -> dict[str, dict[str, Assessment]]:
    """Return the assessment of each file of `riders` in the first of `roots`, by rider and file name."""
    statuses_by_path = defaultdict(list)
    for status in statuses:
        statuses_by_path[status.path].append(status)
    assessments: dict[str, dict[str, Assessment]] = defaultdict(dict)
    for source in sources:
        paths = [path.relative_to(roots[0]).parts for path in source.files if path.is_relative_to(roots[0])]
        if not paths or len(paths[0]) < 2 or (rider := paths[0][0]) not in riders:
            continue
        # An unpacked recording has several files, and is counted with the first.
        first_name, *other_names = ("/".join(parts[1:]) for parts in paths)
        assessment = _assess_source(statuses_by_path[source.path], _compile_prefix_pattern(roots, rider))
        assessments[rider][first_name] = assessment._replace(
            related_names=(*assessment.related_names, *other_names)
        )
        message = f"The file is read together with {PurePosixPath(first_name).name}."
        assessments[rider] |= dict.fromkeys(other_names, Assessment("paired", (message,)))
    return assessments


def _compile_prefix_pattern(roots: Sequence[Path], rider: str) -> re.Pattern[str]:
    """Compile a pattern for the directories that precede the name of a file of `rider` in a status."""
    root = "|".join(re.escape(f"{path.as_posix()}/") for path in roots)
    return re.compile(rf"(?<!\S)(?:{root})?{re.escape(rider)}/(?:({UPLOAD_DIRECTORY_PATTERN.pattern})/)?")


def _assess_source(statuses: list[FileStatus], prefix_pattern: re.Pattern[str]) -> Assessment:
    partner_directories = [
        directory
        for status in statuses
        for problem in status.problems
        if problem.code == "paired"
        for directory in prefix_pattern.findall(problem.message)
        if directory
    ]
    statuses = [
        status._replace(
            file=prefix_pattern.sub("", status.file, count=1),
            problems=tuple(
                Problem(problem.code, prefix_pattern.sub("", format_volunteer_message(problem)))
                for problem in status.problems
            ),
        )
        for status in statuses
    ]
    starts_s = [status.start_s for status in statuses if status.start_s is not None]
    # The state says that a ride is waiting, so that message is omitted.
    messages = [
        (status.file, [problem.message for problem in status.problems if problem.code != "not_released"])
        for status in statuses
    ]
    return Assessment(
        state=min(map(_get_state, statuses), key=_STATE_PRECEDENCE.index, default="unused"),
        messages=summarize_messages(messages),
        ride_count=sum(status.is_ride for status in statuses),
        ridden_km=round(sum(status.ridden_km for status in statuses), 2),
        published_km=round(sum(status.published_km for status in statuses), 2),
        first_start_s=min(starts_s, default=None),
        last_start_s=max(starts_s, default=None),
        recordings=tuple(map(format_status_row, statuses)),
        related_names=tuple(dict.fromkeys(partner_directories)),
    )


def _get_state(status: FileStatus) -> str:
    if not status.is_ride:
        return "unused" if status.use == "skipped" else status.use
    codes = {problem.code for problem in status.problems}
    if "outlier" in codes:
        return "outlier"
    if codes & {"all_private", "all_withheld"}:
        return "withheld"
    return "waiting" if "not_released" in codes else "published"
