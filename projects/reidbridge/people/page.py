"""SITE/people.html: each person's pictures, and when they were at which camera.

The page refers to the site's crops and holds no picture itself. It has a block of data for each
screenful of people, and reads only the one that it shows.
"""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from urllib.parse import quote

import jinja2

from reidbridge.outputs import OutputKind
from reidbridge.people.tracks import Track

PAGE = "people.html"
_PEOPLE_OF_A_SCREEN, _TRACKS_PICTURED = 50, 12
_MARK = "People · reidbridge"

PAGE_FILE = OutputKind(
    "a page that reidbridge link wrote",
    (".html",),
    lambda path: _MARK.encode() in path.read_bytes(),
)


def when(track: Track) -> str:
    """In words, as exactly as the site knows it."""
    with suppress(ValueError):
        start, end = (divmod(round(float(time)), 60) for time in (track.start, track.end))
        return "{}:{:02}–{}:{:02}".format(*start, *end)
    if track.start:
        return f"{track.start[:19].replace('T', ' ')}–{track.end[11:19]}"
    return "" if track.first_frame is None else f"frames {track.first_frame}–{track.last_frame}"


def _span(track: Track) -> tuple[str, float, float] | None:
    """The kind of its clock, and its start and end on that."""
    with suppress(ValueError):
        return "Minutes into each recording", float(track.start), float(track.end)
    with suppress(ValueError):
        times = map(datetime.fromisoformat, (track.start, track.end))
        start, end = (time.replace(tzinfo=time.tzinfo or UTC).timestamp() for time in times)
        return "Time", start, end
    if track.first_frame is None or track.last_frame is None:
        return None
    return "Frames of each recording", track.first_frame, track.last_frame


def write_page(site: Path, tracks: Sequence[Track], people: Sequence[int], summary: str) -> None:
    spans = [*map(_span, tracks)]
    axes: dict[str, tuple[float, float]] = {}
    for clock, start, end in filter(None, spans):
        first, last = axes.get(clock, (start, end))
        axes[clock] = min(first, start), max(last, end)
    members, visitors = defaultdict(list), defaultdict(set)
    for at in sorted(range(len(tracks)), key=lambda at: (people[at], spans[at] or ("", 0, 0))):
        members[people[at]].append(at)
        visitors[tracks[at].camera].add(people[at])

    def described(person: int) -> dict[str, object]:
        own = members[person]
        pictured = set(own[:: -(-len(own) // _TRACKS_PICTURED)])
        visits = [
            [
                tracks[at].camera,
                when(tracks[at]),
                spans[at],
                _address(tracks[at]) * (at in pictured),
            ]
            for at in own
        ]
        return {"person": person, "visits": visits}

    numbers = [*members]
    screens = [
        numbers[at : at + _PEOPLE_OF_A_SCREEN] for at in range(0, len(numbers), _PEOPLE_OF_A_SCREEN)
    ]
    files = resources.files("reidbridge.people")
    script = (files / "people.js").read_text("utf-8")
    template = jinja2.Template((files / "people.html").read_text("utf-8"), autoescape=True)
    parts = template.generate(
        title=_MARK,
        summary=summary,
        cameras={camera: len(seen) for camera, seen in sorted(visitors.items())},
        layout={"axes": axes, "firsts": [screen[0] for screen in screens]},
        screens=([*map(described, screen)] for screen in screens),
        style=(files / "style.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with PAGE_FILE.open(site / PAGE) as file:
        file.writelines(part.encode(errors="backslashreplace") for part in parts)


def _address(track: Track) -> str:
    """Of its middle crop."""
    return quote(track.crops[len(track.crops) // 2], errors="surrogateescape")
