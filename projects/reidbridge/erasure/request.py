"""One request to be forgotten, over all the places that it names."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.config import parse_config
from reidbridge.data.crops import digest_of, thinned
from reidbridge.data.images import DamagedImage, read_file
from reidbridge.data.integrity import is_unchanged
from reidbridge.data.readers.manifest import SITE_MANIFEST, manifest_of
from reidbridge.deploy.embeddings import EMBEDDING_FILE, claimed, usable_images
from reidbridge.erasure.gallery import Gallery
from reidbridge.erasure.identities import link_identities, look_up
from reidbridge.erasure.links import Key, Links, digest_in, key, of_kind, picture
from reidbridge.erasure.pending import Guess, Pending
from reidbridge.erasure.place import Place, Search, Suspect, Unsearched
from reidbridge.erasure.run import Run
from reidbridge.erasure.site import Site
from reidbridge.errors import UserError
from reidbridge.footage.manifest import lock_of
from reidbridge.people.index import index_folder, site_lock

logger = logging.getLogger(__name__)

_MOST_PICTURES = 64  # of the person, to look for them with


class Places:
    """The runs, sites and galleries among the paths that a user gave, and those inside them."""

    def __init__(self, paths: Sequence[Path]) -> None:
        runs, sites, galleries = [], [], []
        for path in map(Path.expanduser, paths):
            is_run = RunFolder(path).config.is_file() or RunFolder(path).checkpoints()
            is_site = manifest_of(path).name == SITE_MANIFEST and path.exists()
            if path.suffix.lower() == ".npz" and path.is_file():
                galleries.append(path)
            elif not (is_run or is_site):
                raise UserError(f"{path} is neither a run's folder, a site nor a .npz gallery.")
            if is_run:
                runs += [path, *filter(Path.is_dir, (*sorted(path.glob("alone/*")), path / "eval"))]
            if is_site:
                sites.append(manifest_of(path))
            inside = (file for file in sorted(path.rglob("*.npz")) if file.stat().st_size)
            galleries += (file for file in inside if not EMBEDDING_FILE.is_blocked(file))
        self.runs, self.sites, self.galleries = (
            [*{path.resolve(): path for path in found}.values()]
            for found in (runs, sites, galleries)
        )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with ExitStack() as held:
            for run in self.runs:
                held.enter_context(RunFolder(run).claimed())
            for lock in map(lock_of, self.sites):
                if lock.parent.is_dir():
                    held.enter_context(FileLock(lock))
            for site in (each.parent for each in self.sites if index_folder(each.parent).is_dir()):
                held.enter_context(site_lock(site))
                held.enter_context(site_lock(site, "answers"))
            for gallery in sorted(self.galleries):
                held.enter_context(claimed(gallery))
            yield

    def earlier_runs(self) -> Iterator[Path]:
        """Those that the runs went on from, at any remove, and that were not named."""
        waiting, seen = list(self.runs), {run.resolve() for run in self.runs}
        while waiting:
            config = RunFolder(waiting.pop()).config
            if config.exists() and (given := parse_config(config.read_text("utf-8")).KRC.FROM_RUN):
                path = Path(given).expanduser()
                run = path.parent if path.is_file() else path
                if run.is_dir() and run.resolve() not in seen:
                    seen.add(run.resolve())
                    waiting.append(run)
                    yield run


@dataclass(frozen=True)
class Who:
    like: Sequence[Path]
    identity: str | None
    site: str | None


class Request:
    """Everything is found, and every file read, before `carry_out` changes the first.

    Attributes:
        theirs: all that is certainly the person's.
        unsearched: what could not be searched, and why.
    """

    def __init__(self, places: Places, who: Who, models: Sequence[Path], device: str) -> None:
        self.runs = [*map(Run, places.runs)]
        self.places: list[Place] = [*map(Gallery, places.galleries), *self.runs]
        self.places += map(Site, places.sites)
        named = sorted(str(place.path.resolve()) for place in self.places)
        like = sorted(str(path.expanduser().absolute()) for path in who.like)
        self.pending = Pending([named, like, who.identity, who.site])
        self.unsearched: dict[Path, str] = {}

        self.links = Links()
        # Each picture with a path that it has or had.
        self._files = [file for place in self.places for file in place.named_files()]
        for place in self.places:
            place.link(self.links)
        entries = {name for run in self.runs for name in run.labelled_entries}
        link_identities(self.links, sorted(entries), self._files)
        self.theirs = self._closed(self.pending.certain | self._named_by(who, like))

        stored = (file for run in self.runs for file in run.folder.checkpoints()[::-1])
        self.search = Search(self._pictures(), [*models, *stored], device)
        for place in self.places:
            with self._searching(place):
                self.theirs = self._closed(self.theirs | place.copies(self.search))

    def _named_by(self, who: Who, like: list[str]) -> set[Key]:
        """An earlier command of the request may have removed what names the person."""
        found: set[Key] = set()
        with suppress(*[UserError] * self.pending.begun):
            for crop in usable_images(who.like) if who.like else ():
                found.add(key("file", crop.path))
        folders = tuple(f"{path}/" for path in like if Path(path).is_dir())
        found |= {own for path, own in self._files if path.startswith(folders)}
        if who.identity is not None:
            named = look_up(who.identity, who.site, self.links, self._files)
            if not (named or self.pending.begun):
                raise UserError(
                    f"None of these has the identity {who.identity}"
                    f"{f' in {who.site}' if who.site else ''}, or it is erased already.\n"
                    "Check its spelling, or give pictures with --like."
                )
            found |= named
        return found

    def _closed(self, keys: set[Key]) -> set[Key]:
        """With all that is joined to them, and with the contents of their files."""
        read: set[str] = set()
        keys = self.links.group(keys)
        while files := {path for (path,) in of_kind("file", keys)} - read:
            read |= files
            for path in sorted(files):
                with suppress(DamagedImage):
                    own = picture(digest_of(read_file(path)))
                    self.links.join(key("file", path), own)
                    self._files.append((path, own))
            keys = self.links.group(keys)
        return keys

    def _pictures(self) -> list[str]:
        named = {(own, path) for path, own in self._files if own in self.theirs}
        found = {own: path for own, path in sorted(named) if is_unchanged(path, digest_in(own))}
        return thinned([*found.values()], _MOST_PICTURES) if found else []

    @contextmanager
    def _searching(self, place: Place) -> Iterator[None]:
        try:
            yield
        except Unsearched as reason:
            self.unsearched[place.path] = str(reason)

    def guess(self, least_likeness: float) -> None:
        """Add what only looks like the person to the guesses, which keep their numbers."""
        suspects: list[Suspect] = []
        for place in self.places:
            with self._searching(place):
                found = place.suspects(self.theirs, self.search)
                alike = (each for each in found if each.likeness >= least_likeness)
                suspects += (each._replace(place=str(place.path)) for each in alike)
        guesses = self.pending.guesses
        guess_of = {own: guess for guess in guesses for own in guess.keys}
        for suspect in sorted(suspects, key=lambda each: -each.likeness):
            if suspect.key not in guess_of:
                guesses.append(
                    Guess(sorted(self.links.group([suspect.key])), suspect.likeness, [], [])
                )
                guess_of |= dict.fromkeys(guesses[-1].keys, guesses[-1])
            guess = guess_of[suspect.key]
            guess.names[:] = dict.fromkeys([*guess.names, suspect.name])
            guess.places[:] = dict.fromkeys([*guess.places, suspect.place])

    def decide(self, numbers: Sequence[int] | None) -> None:
        """Those guesses, counted from 1, are the person, and the others are not. None takes all."""
        guesses = self.pending.guesses
        if unknown := [number for number in numbers or () if not 0 < number <= len(guesses)]:
            raise UserError(f"--guesses {unknown[0]}: there are {len(guesses)} guesses.")
        chosen = guesses if numbers is None else [guesses[number - 1] for number in numbers]
        self.theirs = self._closed(self.theirs.union(*(guess.keys for guess in chosen)))

    def describe(self) -> list[str]:
        lines = []
        for place in self.places:
            found = place.describe(self.theirs) or ["nothing"]
            lines += [str(place.path), *(f"  {line}" for line in found)]
        return lines

    def warn_of(self, runs: Iterator[Path]) -> None:
        for run in map(Run, runs):
            run.link(links := Links())
            if any("thumbnails" not in line for line in run.describe(links.group(self.theirs))):
                logger.warning("A run went on from %s, which holds copies. Name it too.", run.path)

    def carry_out(self) -> None:
        """The person is noted first, so that after a kill the same command finishes."""
        self.pending.certain = self.theirs
        self.pending.save()
        for place in self.places:
            place.erase(self.theirs)
