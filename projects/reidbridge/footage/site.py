"""Adding a recording to a site, once and whole, whatever is killed, repeated or run alongside.

The crops go into a hidden folder, which takes its name when it is full; only then does the manifest
list them. That name, ``<recording's name>-<recording's key>-<choice's key>``, is all the record
that a later call needs. Without its last part it is the clip.
"""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unicodedata import normalize

from filelock import FileLock

from reidbridge.data.readers.identities import plain
from reidbridge.data.readers.manifest import SITE_MANIFEST
from reidbridge.errors import UserError, inert
from reidbridge.footage.alignment import Correction
from reidbridge.footage.boxes import Reading, scratch_database
from reidbridge.footage.choosing import Choice
from reidbridge.footage.cutting import FILE_NAME, write_crops
from reidbridge.footage.manifest import CLIPS, MANIFEST, Row, append, listed, lock_of
from reidbridge.footage.recordings import Recording, open_recording
from reidbridge.footage.track_files import Table, TrackFiles, find_tracks
from reidbridge.footage.tracks import Tracks

MAX_CAMERA_NAME = 255  # characters
_NAME_IN_CLIP = 40  # characters, of up to 4 bytes in a folder's name


def add_recording(footage: Path, tracks: Path, site: Path, reading: Reading) -> str:
    """Returns what was done, in words."""
    manifest = site / SITE_MANIFEST
    camera = None if reading.camera is None else _checked(reading.camera)
    if site.suffix.lower() == ".csv" or (site.exists() and not site.is_dir()):
        raise UserError(f"The output {site} must be a folder. Its manifest is named crops.csv.")
    MANIFEST.check(manifest)
    recording = open_recording(footage)
    key = recording.fingerprint()[:12]
    name = re.sub(r"[^\w-]+", "_", normalize("NFC", recording.name)).lstrip("-")[:_NAME_IN_CLIP]
    names = [recording.name]
    if earlier := _row_of(key, manifest):
        names.append(_folder_of(earlier).rsplit("-", 2)[0])
    source = _fitting(find_tracks(tracks, recording, names, reading), recording, reading)
    with scratch_database() as database:
        choice = Choice(Tracks(source, recording, reading, database))
        keys, said = f"-{key}-{choice.fingerprint()[:6]}", str(choice)
        (site / CLIPS).mkdir(parents=True, exist_ok=True)
        with FileLock(site / CLIPS / f".{key}.lock"):
            if earlier := _row_of(key, manifest):
                _check_repeat(earlier, keys, camera, footage, manifest)
                folder = site / CLIPS / _folder_of(earlier)
            else:  # a call that was killed may have filled the folder and not listed it
                unlisted = (site / CLIPS).glob(f"*{keys}")
                folder = next(unlisted, site / CLIPS / f"{name or 'clip'}{keys}")
            if not folder.is_dir():
                said = _fill(folder, choice, partial=folder.with_name(f".{key}.partial"))
            if earlier:
                return f"{manifest} already lists {footage}, as the clip {earlier['clip']}."
            return f"{_list(folder, camera, manifest)}\n{said}"


def _fitting(sources: list[TrackFiles], recording: Recording, reading: Reading) -> TrackFiles:
    """Of the tracks of several videos with one name, those that the pictures bear out."""
    fitting = []
    for source in sources if len(sources) > 1 else ():
        with scratch_database() as database, TemporaryDirectory() as folder, suppress(UserError):
            write_crops(Choice(Tracks(source, recording, reading, database)), Path(folder))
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


def _row_of(key: str, manifest: Path) -> Row | None:
    ours = re.compile(rf"{CLIPS}[/\\][\w-]+-{key}-\w+[/\\]")
    return next((row for row in listed(manifest) if ours.match(row["path"])), None)


def _folder_of(row: Row) -> str:
    return re.split(r"[/\\]", row["path"])[1]


def _check_repeat(
    earlier: Row, keys: str, camera: str | None, footage: Path, manifest: Path
) -> None:
    already = f"{manifest} already lists {footage}, as the clip {earlier['clip']}"
    if not _folder_of(earlier).endswith(keys):
        raise UserError(
            f"{already}, cut by other tracks.\nNothing was changed. To use these, first delete "
            f"that clip's rows and its folder in {manifest.parent / CLIPS}."
        )
    if camera not in (None, earlier["camera"]):
        raise UserError(
            f"{already} of the camera {earlier['camera']}.\n"
            f"Nothing was changed. To make it {camera}'s, change the camera in that clip's rows."
        )


def _fill(folder: Path, choice: Choice, partial: Path) -> str:
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir()
        said = str(choice)
        if any(correction := write_crops(choice, partial)):
            shutil.rmtree(partial)
            partial.mkdir()
            said = _cut_again(choice.tracks, correction, partial)
        partial.rename(folder)
    except OSError as error:
        raise UserError(
            f"Cannot write {folder}: {error.strerror or error}.\n"
            "The site is as it was. Free some space or choose another place."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return said


def _cut_again(tracks: Tracks, correction: Correction, folder: Path) -> str:
    reading, source = (
        tracks.reading._replace(offset=tracks.offset + correction.offset),
        tracks.source,
    )
    if correction.centres:
        source = Table(source.path, reading._replace(boxes="centres"))
    with scratch_database() as database:
        choice = Choice(Tracks(source, tracks.recording, reading, database))
        write_crops(choice, folder, corrected=True)
        return f"The pictures show that {correction}, and the crops are cut so.\n{choice}"


def _list(folder: Path, camera: str | None, manifest: Path) -> str:
    """The crops that the folder holds. A camera that was not named gets a name of its own."""
    clip = folder.name.rpartition("-")[0]
    crops = sorted(
        filter(None, (FILE_NAME.fullmatch(file.name) for file in folder.iterdir())),
        key=lambda crop: (int(crop["frame"]), len(crop["track"]), crop["track"]),
    )
    with FileLock(lock_of(manifest)):
        if camera is None:
            name = clip.rpartition("-")[0]
            taken = plain(name) in map(plain, {row["camera"] for row in listed(manifest)})
            camera = clip if taken else name
        rows = (
            {"path": f"{CLIPS}/{folder.name}/{crop[0]}", "camera": camera, "clip": clip}
            | {"track": crop["track"], "frame": str(int(crop["frame"]))}
            for crop in crops
        )
        append(manifest, rows)
    tracks = len({crop["track"] for crop in crops})
    return f"Added {len(crops):,} crops of {tracks:,} tracks to {manifest}, as the camera {camera}."
