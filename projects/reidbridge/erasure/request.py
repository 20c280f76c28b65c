"""One request to be forgotten, over all the runs and galleries that it names."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.config import parse_config
from reidbridge.deploy.embedder import Embedder
from reidbridge.deploy.embeddings import usable_images
from reidbridge.erasure.gallery import GalleryErasure
from reidbridge.erasure.naming import look_up
from reidbridge.erasure.person import Person
from reidbridge.erasure.run import RunErasure
from reidbridge.errors import UserError

logger = logging.getLogger(__name__)


class Places:
    """The runs, those inside them, and the galleries among the paths that a user gave."""

    def __init__(self, paths: Sequence[Path]) -> None:
        runs, galleries = [], []
        for path in map(Path.expanduser, paths):
            if path.suffix.lower() == ".npz" and path.is_file():
                galleries.append(path)
            elif RunFolder(path).config.is_file() or RunFolder(path).checkpoints():
                inner = (*sorted(path.glob("alone/*")), path / "eval")
                runs += [path, *filter(Path.is_dir, inner)]
            else:
                raise UserError(f"{path} is neither a run's folder nor a .npz gallery.")
        self.runs, self.galleries = (
            [*{path.resolve(): path for path in found}.values()] for found in (runs, galleries)
        )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with ExitStack() as held:
            for run in self.runs:
                held.enter_context(RunFolder(run).claimed())
            yield

    def warn_of_earlier_runs(self) -> None:
        named = {run.resolve() for run in self.runs}
        for config in filter(Path.exists, (RunFolder(run).config for run in self.runs)):
            if given := parse_config(config.read_text("utf-8")).KRC.FROM_RUN:
                earlier = Path(given).expanduser().resolve()
                if earlier.exists() and named.isdisjoint({earlier, earlier.parent}):
                    logger.warning(
                        "%s went on from %s, which holds copies. Name it too.", config.parent, given
                    )


def person_from(
    like: Sequence[Path], identity: str | None, site: str | None, least: float, places: Places
) -> Person:
    named = look_up(identity, site, places.runs) if identity is not None else {}
    sources = [*like, *(Path(file) for files in named.values() for file in files)]
    return Person(least, usable_images(sources) if sources else [], frozenset(named))


class Request:
    """Everything is found, and every file read, before `carry_out` changes the first."""

    def __init__(self, places: Places, person: Person, models: Sequence[Path], device: str) -> None:
        self.runs = [RunErasure(run, person, device) for run in places.runs]
        exemplars = {digest for run in self.runs for digest in run.recognised}
        for run in self.runs:
            run.settle(exemplars)
        exemplars |= {file.stem for run in self.runs for file in run.files}  # now whole classes
        for run in self.runs:
            run.settle(exemplars)

        self._embedder = cache(lambda model: Embedder(model, device=device))
        self._models = [*models, *(f for run in self.runs for f in run.folder.checkpoints()[::-1])]
        if kept := sorted(file for run in self.runs for file in run.exemplars_of(person.names)):
            person = replace(person, pictures=person.pictures + usable_images(kept))
        if places.galleries and person.names and not person.pictures:
            raise UserError(
                "No exemplar of that identity was kept, and a gallery has no identities.\n"
                "Add a few pictures of the person with --like."
            )
        galleries = places.galleries if person.pictures else []
        self.galleries = [GalleryErasure(path, person, self._model_of) for path in galleries]
        self.found = any(g.found for g in self.galleries) or any(run.found for run in self.runs)

    def describe(self) -> list[str]:
        sections = [
            *((run.path, run.describe(with_thumbnails=self.found)) for run in self.runs),
            *((gallery.path, gallery.describe()) for gallery in self.galleries),
        ]
        return [
            line for path, lines in sections for line in (str(path), *(f"  {x}" for x in lines))
        ]

    def carry_out(self) -> None:
        """What the person is found by goes last, so that after a kill the same command finishes."""
        for gallery in self.galleries:
            gallery.erase()
        for step in (RunErasure.erase_thumbnails, RunErasure.erase_classes, RunErasure.erase_files):
            for run in self.runs:
                step(run)

    def _model_of(self, model_id: str, gallery: Path) -> Embedder:
        for embedder in map(self._embedder, self._models):
            if embedder.model_id == model_id:
                return embedder
        raise UserError(
            f"{gallery} can only be searched with the model that made it, {model_id}.\n"
            "Name that model's run too, or give its checkpoint or export with --model."
        )
