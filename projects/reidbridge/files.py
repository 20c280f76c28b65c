"""Writing files so that a crash or a full disk never leaves half of one."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from reidbridge.errors import UserError


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole.

    A `durable` file is on the disk by then, so it also survives a power cut. As when writing in
    place, a link is followed and the file keeps its permissions.
    """
    target, partial = path.resolve(), partial_of(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.unlink(missing_ok=True)
            partial.touch(0o600 if target.exists() else 0o666)
            with partial.open("wb") as file:
                if target.exists():
                    _copy_access(target, partial)
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}.\n"
            "Files written before are intact. Free some space or choose another place."
        ) from error


def partial_of(path: Path) -> Path:
    """Where a file is written until it is whole. A kill leaves it there."""
    target = path.resolve()
    return target.with_name(f".{target.name}.partial")


def _copy_access(old: Path, new: Path) -> None:
    status = old.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(PermissionError):
            os.chown(new, owner, group)
    shutil.copystat(old, new)  # the mode, and any access control list


def write_bytes(path: Path, content: bytes | memoryview, *, durable: bool = True) -> None:
    with atomic_write(path, durable=durable) as file:
        file.write(content)


def data_root() -> Path:
    return Path(os.environ.get("FASTREID_DATASETS", "datasets")).expanduser()


def data_places(name: str) -> tuple[Path, Path]:
    """Where an entry of DATASETS that is a path is looked for, in order."""
    given = Path(name).expanduser()
    return given, data_root() / given


def cache_folder() -> Path:
    """Where generated and unpacked images go, so that nothing is written into users' data."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reidbridge"


def filled_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """`folder`, which `fill` makes whole if no process has yet."""
    if not folder.is_dir():
        partial = folder.with_name(f".{folder.name}.partial")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                fill(partial)
                partial.rename(folder)
    return folder


def check_version(found: int, supported: int, path: Path | str) -> None:
    if found > supported:
        raise UserError(
            f"{path} has format version {found}, and this reidbridge reads up to {supported}.\n"
            "Upgrade reidbridge."
        )
