"""Adding a recording to a site, once and whole, whatever is killed, repeated or run alongside.

The crops go into a hidden folder, which takes its name when it is full; only then does the manifest
list them. That name, ``<recording's name>-<recording's key>-<choice's key>``, is all the record
that a later call needs. Without its last part it is the clip.
"""

import re
import shutil
from pathlib import Path
from unicodedata import normalize

from filelock import FileLock

from reidbridge.data.readers.identities import plain
from reidbridge.errors import UserError, inert
from reidbridge.footage.boxes import scratch_database
from reidbridge.footage.choosing import Choice
from reidbridge.footage.cutting import file_name, write_crops
from reidbridge.footage.manifest import CLIPS, MANIFEST, Row, append, listed
from reidbridge.footage.recordings import open_recording
from reidbridge.footage.track_files import find_tracks
from reidbridge.footage.tracks import Tracks

MAX_CAMERA_NAME = 255  # characters
_NAME_IN_CLIP = 40  # characters, of up to 4 bytes in a folder's name


def add_recording(footage: Path, tracks: Path, site: Path, camera: str | None = None) -> str:
    """Returns what was done, in words."""
    manifest = site / "crops.csv"
    camera = None if camera is None else _checked(camera)
    if site.suffix.lower() == ".csv" or (site.exists() and not site.is_dir()):
        raise UserError(f"The output {site} must be a folder. Its manifest is named crops.csv.")
    MANIFEST.check(manifest)
    recording = open_recording(footage)
    key = recording.fingerprint()[:12]
    name = re.sub(r"[^\w-]+", "_", normalize("NFC", recording.name)).lstrip("-")[:_NAME_IN_CLIP]
    names = [recording.name]
    if earlier := _row_of(key, manifest):
        names.append(_folder_of(earlier).rsplit("-", 2)[0])
    source = find_tracks(tracks, recording, names)
    with scratch_database() as database:
        choice = Choice(Tracks(source, recording, database))
        keys = f"-{key}-{choice.fingerprint()[:6]}"
        (site / CLIPS).mkdir(parents=True, exist_ok=True)
        with FileLock(site / CLIPS / f".{key}.lock"):
            if earlier := _row_of(key, manifest):
                _check_repeat(earlier, keys, camera, footage, manifest)
                folder = site / CLIPS / _folder_of(earlier)
            else:  # a call that was killed may have filled the folder and not listed it
                unlisted = (site / CLIPS).glob(f"*{keys}")
                folder = next(unlisted, site / CLIPS / f"{name or 'clip'}{keys}")
            if not folder.is_dir():
                _fill(folder, choice, partial=folder.with_name(f".{key}.partial"))
            if earlier:
                return f"{manifest} already lists {footage}, as the clip {earlier['clip']}."
            camera = _list(folder, choice, camera, manifest)
    return (
        f"Added {choice.count:,} crops of {choice.track_count:,} tracks to {manifest}, as the "
        f"camera {camera}.\n{choice}"
    )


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


def _fill(folder: Path, choice: Choice, partial: Path) -> None:
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir()
        write_crops(choice, partial)
        partial.rename(folder)
    except OSError as error:
        raise UserError(
            f"Cannot write {folder}: {error.strerror or error}.\n"
            "The site is as it was. Free some space or choose another place."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _list(folder: Path, choice: Choice, camera: str | None, manifest: Path) -> str:
    """Returns the camera. One that was not named must not fall together with another."""
    clip = folder.name.rpartition("-")[0]
    with FileLock(folder.with_name(".manifest.lock")):
        if camera is None:
            name = clip.rpartition("-")[0]
            taken = plain(name) in map(plain, {row["camera"] for row in listed(manifest)})
            camera = clip if taken else name
        shared = {"camera": camera, "clip": clip}
        rows = (
            shared
            | {"path": f"{CLIPS}/{folder.name}/{file_name(cut)}"}
            | {"track": cut.track, "frame": str(cut.frame)}
            for cut in choice
        )
        append(manifest, rows)
    return camera
