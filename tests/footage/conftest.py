import shutil

import pytest

from footage.scenes import WALKERS, draw, film, table


@pytest.fixture(scope="session")
def door(tmp_path_factory):
    return film(tmp_path_factory.mktemp("film") / "door.mp4", draw(WALKERS))


@pytest.fixture(autouse=True)
def desk(door, tmp_path, monkeypatch):
    """A working folder with door.mp4, and its tracks in door.txt."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(door, tmp_path)
    (tmp_path / "door.txt").write_text(table(WALKERS))
