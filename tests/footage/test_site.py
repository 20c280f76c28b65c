"""Adding to a site loses nothing, doubles nothing, and gives a manifest that trains."""

import errno
import re
import runpy
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import foreign
from footage.scenes import (
    WALKERS,
    assert_shows_the_walkers,
    crop,
    draw,
    film,
    listed,
    table,
    write_labels,
)
from reidbridge.cli import main
from reidbridge.footage import cutting, manifest
from reidbridge.footage.boxes import Reading
from reidbridge.footage.site import add_recording
from support import (
    ROOT,
    completes,
    finish,
    refuses,
    results,
    run_commands,
    snapshot,
    start,
    succeeds,
)

MANIFEST = Path("site/crops.csv")
KILL_BEFORE = """
import os, pathlib, sys
from reidbridge.cli import main
setattr(pathlib.Path, sys.argv[1], lambda *_: os.kill(os.getpid(), 9))
main(sys.argv[2:])
"""


def another(path, shade=90):
    return film(path, draw(WALKERS, ground=(shade,) * 3))


def contents(site="site"):
    files = snapshot(Path(site)).items()
    return {file.relative_to(site): content for file, content in files if file.suffix != ".lock"}


def test_the_manuals_commands_lead_from_two_videos_to_a_model():
    another("yard.mp4")
    write_labels("runs/detect/track/labels", WALKERS, "yard_{}")
    another("gate.mp4", 70), shutil.copy("door.txt", "gate.txt")
    foreign.write_onnx("osnet_x0_25_msmt17.onnx")
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/footage.md").read_text(), re.DOTALL)
    _, _, checked, _, _, trained, *_ = run_commands("".join(blocks))
    assert list(listed()[0])[:5] == ["path", "camera", "clip", "track", "frame"]
    header, _, counts, *_ = checked.splitlines()
    found = dict(zip(header.split(), counts.split(), strict=True))
    assert (found["images"], found["cameras"], found["damaged"]) == ("30", "2", "0")
    assert "too few tracks to score the model" in trained
    assert results(Path("logs/site"))["clustering"]["clusters"] > 1
    assert results(Path("logs/week2"))["lifelong"]["sites"] == ["site", "site (2)"]


def test_it_loads_neither_torch_nor_scipy():
    code = f"from reidbridge.cli import main; main({crop()}); import sys; print(*sys.modules)"
    loaded = completes(start(["-c", code], program=[sys.executable])).split()
    assert {"torch", "scipy"}.isdisjoint(loaded)
    assert_shows_the_walkers()


def test_a_repeat_changes_nothing_under_any_name():
    succeeds(*crop(camera="hall"))
    before = contents()
    shutil.copy("door.mp4", "copy of door.mp4")
    Path("sorted.txt").write_text(table(WALKERS[::-1], ",1,1,1"))
    for words in (crop(camera="hall"), crop("copy of door.mp4", "sorted.txt")):
        assert "already lists" in succeeds(*words)
    assert "of the camera hall" in refuses(*crop(camera="yard"))
    Path("fewer.txt").write_text(table(WALKERS[:60]))
    assert "cut by other tracks" in refuses(*crop(tracks="fewer.txt"))
    assert contents() == before


def test_a_repeat_restores_a_lost_folder_but_not_what_was_weeded_out():
    succeeds(*crop())
    before = contents()
    weed = Path("site", listed(flawed=True)[-1]["path"])
    shutil.rmtree(weed.parent)
    succeeds(*crop())
    assert contents() == before
    weed.unlink()
    MANIFEST.write_text("".join(MANIFEST.read_text().splitlines(keepends=True)[:-1]))
    succeeds(*crop())
    assert len(listed(flawed=True)) == 23
    assert not weed.exists()


def test_a_clip_that_is_listed_again_lists_only_the_files_that_are_left():
    succeeds(*crop())
    Path("site", listed()[0]["path"]).unlink()
    MANIFEST.unlink()
    assert "Added 23 crops" in succeeds(*crop())
    assert "3 tracks" in succeeds("check", "site", "--unlabelled")


@pytest.mark.parametrize(("camera", "cameras"), [(None, 2), ("door", 1)])
def test_two_recordings_with_one_name_are_two_clips(camera, cameras):
    succeeds(*crop(camera=camera))
    succeeds(*crop(another("tuesday/door.mp4"), camera=camera))
    distinct = [len({row[column] for row in listed()}) for column in ("path", "clip", "camera")]
    assert distinct == [30, 2, cameras]
    assert len(list(Path("site").rglob("*.jpg"))) == 48


@pytest.mark.parametrize("moment", ["write_bytes", "rename", "replace"])
def test_a_kill_loses_and_doubles_nothing(moment):
    """Before the first crop, before the folder takes its name, and before the manifest does."""
    succeeds(*crop(another("yard.mp4")))
    shutil.copytree("site", "unbroken")
    succeeds(*crop(site="unbroken"))
    before = MANIFEST.read_bytes()
    killed = start(["-c", KILL_BEFORE, moment, *crop()], program=[sys.executable])
    assert finish(killed)[0] == -signal.SIGKILL
    assert MANIFEST.read_bytes() == before
    succeeds(*crop())
    assert contents() == contents("unbroken")


def test_calls_at_once_add_each_recording_once():
    videos = [another(f"{shade}.mp4", shade) for shade in (60, 70, 80)] * 2
    with ThreadPoolExecutor(len(videos)) as pool:
        said = pool.map(
            lambda v: add_recording(Path(v), Path("door.txt"), Path("site"), Reading()), videos
        )
    assert sum(words.startswith("Added 24") for words in said) == 3
    paths = sorted(Path("site", row["path"]) for row in listed(flawed=True))
    assert paths == sorted(Path("site").rglob("*.jpg"))
    assert len(paths) == 72


def test_a_full_disk_or_manifest_leaves_the_site_as_it_was(monkeypatch):
    def full(pixels):
        raise OSError(errno.ENOSPC, "No space left on device")

    succeeds(*crop(another("yard.mp4")))
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(cutting, "_jpeg", full)
        assert "No space left" in refuses(*crop())
    assert contents() == before
    monkeypatch.setattr(manifest, "MAX_TABLE_BYTES", MANIFEST.stat().st_size + 100)
    assert "Begin another site" in refuses(*crop())
    assert MANIFEST.read_bytes() == before[Path("crops.csv")]


@pytest.mark.parametrize(
    "content",
    [
        b"path,identity\na.jpg,ann\n",
        b"path,camera,clip,track,frame\nmine/a.jpg,door,1,1,1\n",
        b'path,camera,clip,track,frame\nclips/a/a.jpg,"door,1,1,1\n',
    ],
)
def test_a_manifest_that_cannot_be_added_to_is_spared(content):
    MANIFEST.parent.mkdir()
    MANIFEST.write_bytes(content)
    assert "crops.csv would be overwritten" in refuses(*crop())
    assert "must be a folder" in refuses(*crop(site=MANIFEST))
    assert snapshot(Path("site")) == {MANIFEST: content}


@pytest.mark.parametrize("delimiter", ",;\t")
def test_what_the_user_added_to_the_manifest_stays(delimiter):
    succeeds(*crop())
    header, *rows = MANIFEST.read_text().splitlines()
    edited = "\r\n".join([f"\ufeffNotes,{header.title()}", *(f'"é\nh",{row}' for row in rows)])
    edited = edited.replace(",", delimiter).encode()
    MANIFEST.write_bytes(edited)
    assert "already lists" in succeeds(*crop())
    succeeds(*crop(another("yard.mp4")))
    assert MANIFEST.read_bytes().startswith(edited + b"\r\n")
    listed_last = rows[-1].split(",")[4]
    added = MANIFEST.read_text().splitlines()[-1].split(delimiter)
    assert (added[0], added[2], added[5]) == ("", "yard", listed_last)
    assert " 30 " in succeeds("check", MANIFEST, "--unlabelled")


@pytest.mark.parametrize(
    ("name", "camera", "stored"),
    [
        ("=1+1", None, "_1_1"),
        ("-..", None, "_"),
        ("é" * 120, None, "é" * 40),
        ("not utf-8 \udcff", None, "not_utf-8_"),
        ("door", "=cmd()", "'=cmd()"),
        ("door", '../../a, "b"\n', '../../a, "b"'),
        ("door", "007", "007"),
    ],
)
def test_names_stay_text_and_inside_the_site(name, camera, stored):
    video = Path("door.mp4").rename(f"{name}.mp4").absolute()
    for _ in range(2):
        succeeds(*crop(video, camera=camera))
    assert_shows_the_walkers()
    assert {row["camera"] for row in listed()} == {stored}
    assert listed()[0]["clip"][0] not in "=+-@."
    assert {file.parent.parent for file in Path().rglob("*.jpg")} == {Path("site/clips")}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_site_with_the_five_first_columns_grows(encoding):
    succeeds(*crop(camera="entrée"))
    first = [",".join([*row.values()][:5]) for row in listed()]
    MANIFEST.write_text("\n".join(["path,camera,clip,track,frame", *first]), encoding)
    assert "already lists" in succeeds(*crop())
    succeeds(*crop(another("yard.mp4")))
    lines = MANIFEST.read_text("utf-8-sig").splitlines()
    assert lines[1:16] == first
    assert dict(zip(lines[0].split(","), lines[-1].split(","), strict=True))["end"] == "3.90"


@pytest.mark.parametrize(
    "start",
    ["2027-01-31T08:00", "31.1.2027 8:00", "1/31/2027 8:00 am", "31 January 2027, 08:00:00"],
)
def test_boxes_and_times_are_kept(start):
    succeeds(*crop(), "--start", start)
    row = next(row for row in listed() if (row["track"], row["frame"]) == ("1", "9"))
    assert [*row.values()][5:] == [
        *("52", "10", "68", "50", "", "1", "40"),
        *("2027-01-31T08:00:00.000", "2027-01-31T08:00:03.900", "door.mp4"),
    ]
    assert "another start" in refuses(*crop(), "--start", "2028-01-01 00:00")


@pytest.mark.parametrize("start", ["1/2/2027 8:00", "08:00", "2027-01-31", "soon"])
def test_a_start_that_is_not_one_moment_is_refused(start, capsys):
    with pytest.raises(SystemExit):
        main([*crop(), "--start", start])
    assert "2027-01-31T08:00" in capsys.readouterr().err


def test_a_camera_needs_a_name():
    assert "--camera takes a name" in refuses(*crop(camera=" "))


def test_the_benchmark_reports(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", "door.mp4", "door.txt", "--times", "2", "--rounds", "1"])
    runpy.run_path(ROOT / "tools/benchmarks/crop.py", run_name="__main__")
    assert "80 frames, crop: " in capsys.readouterr().out
