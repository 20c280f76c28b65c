"""Adding a recording to a site, once and whole, whatever is killed, repeated or run alongside.

The crops go into a hidden folder, which takes its name when it is full; only then does the manifest
list them. That name, ``<recording's name>-<recording's key>-<choice's key>``, is all the record
that a later call needs. Without its last part it is the clip.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unicodedata import normalize

from filelock import FileLock

from reidbridge.data.readers.identities import plain
from reidbridge.data.readers.manifest import SITE_MANIFEST
from reidbridge.errors import UserError, inert, printable
from reidbridge.footage.alignment import Correction
from reidbridge.footage.boxes import Reading, scratch_database
from reidbridge.footage.choosing import Choice
from reidbridge.footage.cutting import file_name, write_crops
from reidbridge.footage.manifest import CLIPS, MANIFEST, append, listed, lock_of
from reidbridge.footage.recordings import FrameFolder, Recording, open_recording
from reidbridge.footage.track_files import BoxTable, TrackFiles, find_tracks
from reidbridge.footage.tracks import TrackedBoxes

MAX_CAMERA_NAME = 255  # characters
_NAME_IN_CLIP = 40  # characters, of up to 4 bytes in a folder's name


class Clip:
    """A recording, and its place in a site."""

    def __init__(self, footage: Path, site: Path, reading: Reading) -> None:
        self.footage, self.manifest, self.reading = footage, site / SITE_MANIFEST, reading
        self.camera = None if reading.camera is None else _checked(reading.camera)
        if site.suffix.lower() == ".csv" or (site.exists() and not site.is_dir()):
            raise UserError(f"The output {site} must be a folder. Its manifest is named crops.csv.")
        MANIFEST.check(self.manifest)
        self.recording = open_recording(footage)
        if reading.start and isinstance(self.recording, FrameFolder):
            raise UserError(f"--start takes a video: the frames in {footage} have no times.")
        self.key = self.recording.fingerprint()[:12]
        name = re.sub(r"[^\w-]+", "_", normalize("NFC", self.recording.name)).lstrip("-")
        self.name = f"{name[:_NAME_IN_CLIP] or 'clip'}-{self.key}"

    def earlier_row(self) -> dict[str, str] | None:
        ours = re.compile(rf"{CLIPS}[/\\][\w-]+-{self.key}-\w+[/\\]")
        return next((row for row in listed(self.manifest) if ours.match(row["path"])), None)

    def add(self, source: TrackFiles, aligned: bool = False) -> str:
        """Returns what was done, in words. The pictures check tracks that are not `aligned`."""
        clips = self.manifest.parent / CLIPS
        with ExitStack() as held:
            choice = self._choice(source, self.reading, held)
            keys = f"-{self.key}-{choice.fingerprint()[:6]}"
            clips.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(clips / f".{self.key}.lock"))
            if earlier := self.earlier_row():
                self._check_repeat(earlier, keys)
                folder = clips / _folder_of(earlier)
                if folder.is_dir():
                    return self.already(earlier)
            else:  # a call that was killed may have filled the folder and not listed it
                unlisted = clips.glob(f"*{keys}")
                folder = next(unlisted, clips / f"{self.name.removesuffix(f'-{self.key}')}{keys}")
            with _filling(folder, clips / f".{self.key}.partial") as partial:
                (correction, seconds), said = write_crops(choice, partial, aligned), ""
                if any(correction):
                    shutil.rmtree(partial)
                    partial.mkdir()
                    choice = self._corrected(choice.tracks, correction, held)
                    seconds = write_crops(choice, partial, aligned=True).seconds
                    said = f"The pictures show that {correction}, and the crops are cut so.\n"
            if earlier:
                return self.already(earlier)
            return f"{self._list(folder, choice, seconds)}\n{said}{choice}"

    def already(self, earlier: dict[str, str]) -> str:
        """Refuses if the earlier call named another camera."""
        said = f"{self.manifest} already lists {self.footage}, as the clip {earlier['clip']}"
        if self.camera not in (None, earlier["camera"]):
            raise UserError(
                f"{said} of the camera {earlier['camera']}.\nNothing was changed. To make it "
                f"{self.camera}'s, change the camera in that clip's rows."
            )
        start, known = self.reading.start, earlier.get("start", "")
        if start and not (":" in known and known >= start.isoformat()[:19]):
            raise UserError(
                f"{said}, with another start.\n"
                "Nothing was changed. To give it this one, first delete that clip's rows."
            )
        return f"{said}."

    def _choice(self, source: TrackFiles, reading: Reading, held: ExitStack) -> Choice:
        database = held.enter_context(scratch_database())
        return Choice(TrackedBoxes(source, self.recording, reading, database))

    def _corrected(self, tracks: TrackedBoxes, correction: Correction, held: ExitStack) -> Choice:
        reading = tracks.reading._replace(offset=tracks.offset + correction.offset)
        source = tracks.source
        if correction.centres:
            source = BoxTable(source.path, reading._replace(boxes="centres"))
        return self._choice(source, reading, held)

    def _check_repeat(self, earlier: dict[str, str], keys: str) -> None:
        if not _folder_of(earlier).endswith(keys):
            raise UserError(
                f"{self.already(earlier)} It was cut by other tracks.\nNothing was changed. To use "
                f"these, first delete that clip's rows and its folder in {CLIPS}/."
            )
        self.already(earlier)

    def _list(self, folder: Path, choice: Choice, seconds: dict[int, float]) -> str:
        """The crops that the folder holds. A camera that was not named gets a name of its own."""
        clip, camera, rows = folder.name.rpartition("-")[0], self.camera, []
        with FileLock(lock_of(self.manifest)):
            if camera is None:
                name = clip.rpartition("-")[0]
                cameras = {row["camera"] for row in listed(self.manifest)}
                camera = clip if plain(name) in map(plain, cameras) else name
            shared = {
                "camera": camera,
                "clip": clip,
                "recording": inert(printable(self.footage.name)),
            }
            for cut in choice:
                if (folder / (file := file_name(choice, cut))).exists():
                    track, first, last = choice.span(cut.track)
                    start, end = (self._time(seconds.get(frame)) for frame in (first, last))
                    rows.append(cut._asdict() | shared | {"path": f"{CLIPS}/{folder.name}/{file}"})
                    rows[-1].update(
                        track=track, first_frame=first, last_frame=last, start=start, end=end
                    )
            append(self.manifest, rows)
        counts = f"{len(rows):,} crops of {len({row['track'] for row in rows}):,} tracks"
        return f"Added {counts} to {self.manifest}, as the camera {camera}."

    def _time(self, seconds: float | None) -> str:
        if seconds is None:
            return ""
        if self.reading.start is None:
            return f"{seconds:.2f}"
        moment = self.reading.start + timedelta(seconds=round(seconds, 3))
        return moment.isoformat(timespec="milliseconds")


def add_recording(footage: Path, tracks: Path, site: Path, reading: Reading) -> str:
    """With another program's tracks. Returns what was done, in words."""
    clip = Clip(footage, site, reading)
    names = [clip.recording.name]
    if earlier := clip.earlier_row():
        names.append(_folder_of(earlier).rsplit("-", 2)[0])
    sources = find_tracks(tracks, clip.recording, names, reading)
    return clip.add(_fitting(sources, clip.recording, reading))


def _fitting(sources: list[TrackFiles], recording: Recording, reading: Reading) -> TrackFiles:
    """Of the tracks of several videos with one name, those that the pictures bear out."""
    fitting = []
    for source in sources if len(sources) > 1 else ():
        with scratch_database() as database, TemporaryDirectory() as folder, suppress(UserError):
            write_crops(Choice(TrackedBoxes(source, recording, reading, database)), Path(folder))
            fitting.append(source)
    if len(fitting) > 1:
        raise UserError(
            f"{sources[0].path} has tracks of several videos named {recording.name}, and more than "
            "one fits.\nMove those of this video into a folder of their own, under its name."
        )
    return (fitting or sources)[0]


def _checked(camera: str) -> str:
    camera = normalize("NFC", " ".join(camera.split()))
    if not 0 < len(camera) <= MAX_CAMERA_NAME or re.search(r"[\0-\x1f\ud800-\udfff]", camera):
        raise UserError(f"--camera takes a name of 1 to {MAX_CAMERA_NAME} printable characters.")
    return inert(camera)


def _folder_of(row: dict[str, str]) -> str:
    return re.split(r"[/\\]", row["path"])[1]


@contextmanager
def _filling(folder: Path, partial: Path) -> Iterator[Path]:
    """A folder that is there already stays as it is, without the crops that were weeded out."""
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir()
        yield partial
        if not folder.is_dir():
            partial.rename(folder)
    except OSError as error:
        raise UserError(
            f"Cannot write {folder}: {error.strerror or error}.\n"
            "The site is as it was. Free some space or choose another place."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
