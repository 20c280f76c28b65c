"""Only what is certain goes. What looks alike waits for the user."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from PIL import Image

import stand_ins
from support import KRC, USL, invoke, refuses, results, saved, snapshot, succeeds, train


def draw(path, person, shot):
    colours = np.random.default_rng(person).integers(256, size=(4, 2, 3))
    noisy = colours + np.random.default_rng([person, shot]).normal(0, 6, colours.shape)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).resize((16, 32), 0).save(path)


def names_in(gallery):
    return {str(Path(path).relative_to(Path.cwd())) for path in np.load(gallery)["paths"]}


def sheets(cache):
    return [*Path(cache).rglob("guesses.png"), *Path(cache).rglob("request.json")]


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def gallery(guide):
    """Twenty people, and two more pictures in the clothes of the first."""
    for person, shot in np.ndindex(20, 3):
        draw(f"crops/p{person}/{shot}.png", person, shot)
    for shot in (3, 4):
        draw(f"crops/twin/{shot}.png", 0, shot)
    succeeds("embed", guide, "crops", "-o", "g.npz")
    return names_in("g.npz")


def test_a_look_alike_goes_only_by_its_number(gallery):
    request = ["forget", "g.npz", "--identity", "p0"]
    theirs = {f"crops/p0/{shot}.png" for shot in range(3)}
    for flags, left in (([], gallery), (["--yes"], gallery - theirs)):
        code, output = invoke(*request, *flags)
        assert (code, names_in("g.npz")) == (1, left)
        guesses = dict(re.findall(r"Guess (\d+),.*(crops/\S+)", output))
        assert {guesses["1"], guesses["2"]} == {"crops/twin/3.png", "crops/twin/4.png"}
        assert Image.open(re.search(r"look at (\S+png)", output)[1]).height > 128
    assert "there are" in refuses(*request, "--yes", "--guesses", 99)
    succeeds(*request, "--yes", "--guesses", "2,")
    assert names_in("g.npz") == gallery - theirs - {guesses["2"]}
    assert sheets("cache") == []


def test_their_folder_counts_though_its_files_are_gone(gallery):
    Path("crops/p5/2.png").unlink()
    succeeds("forget", "g.npz", "--like", "crops/p5", "--guesses", "none", "--yes")
    assert names_in("g.npz") == {name for name in gallery if "/p5/" not in name}


def test_what_could_not_be_searched_is_said(gallery, guide):
    draw("request.png", 7, 9)
    request = ["forget", "g.npz", "--like", "request.png", "--yes"]
    assert "g.npz was not searched" in refuses(*request)
    succeeds(*request, "--model", guide, "--likeness", 5, "--guesses", "all")
    assert names_in("g.npz") == {name for name in gallery if "/p7/" not in name}


@pytest.mark.parametrize("held_out", [False, True])
def test_a_site_loses_the_whole_track_and_its_run_resumes(held_out, site, guide):
    manifest = stand_ins.tracked(site, site / "crops.csv")
    keys = {"DATASETS.TARGETS": site, "MODEL.GUIDE": guide, "CLUSTER.MIN_SAMPLES": 2}
    run = train(USL, "run", keys | {"SOLVER.MAX_EPOCH": 1})
    one = Path(saved(run)["progress"]["history"][0]["held_out" if held_out else "crops"][0][0])
    track, lines = sorted(one.parent.glob(f"{one.name[:7]}*")), manifest.read_text().splitlines()
    succeeds("embed", run, site, "-o", site / "inside.npz")

    succeeds("forget", site, run, "--like", one, "--guesses", "none", "--yes")
    assert len(track) == 3 and not any(map(Path.exists, track))
    assert manifest.read_text().splitlines() == [row for row in lines if one.name[:7] not in row]
    assert len(np.load(site / "inside.npz")["paths"]) == 45
    train(USL, run, keys, "--resume")
    assert results(run)["evidence"][str(site)]["tracks"] == 3 - held_out
    assert not any(bytes(file) in content for file in track for content in snapshot(run).values())


STEPS = st.lists(
    st.tuples(st.sampled_from(["train", "embed", "migrate", "forget"]), st.integers(0, 2)),
    min_size=4,
    max_size=7,
)


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(STEPS)
@example([("embed", 0), ("forget", 0), ("train", 0), ("migrate", 0), ("embed", 1), ("forget", 1)])
@pytest.mark.slow
def test_after_any_sequence_nothing_of_theirs_is_left_and_all_else_is(tmp_path_factory, steps):
    """Each site has its own people, and a copy of one picture from the first site."""
    folder = tmp_path_factory.mktemp("sequence")
    stored, crops = folder / "stored", folder / "crops"
    for person, shot in np.ndindex(24, 4):
        draw(crops / f"site{person // 6}/person{person}x/{shot}.png", person, shot)
    for person in range(3):
        shutil.copy(crops / f"site0/person{person}x/0.png", crops / f"copy{person}.png")
    runs, galleries, forgotten = [], {}, set()

    def train_on():
        keys = {"DATASETS.NAMES": crops / f"site{len(runs)}", "DATASETS.TESTS": []}
        keys |= {"SOLVER.MAX_EPOCH": 1, "KRC.FROM_RUN": runs[-1] if runs else ""}
        runs.append(train(KRC, stored / f"run{len(runs)}", keys))

    def rows():
        found = (dict(np.load(file)) for file in galleries)
        return [dict(zip(g["paths"], map(bytes, g["embeddings"]), strict=True)) for g in found]

    def is_theirs(path, person):
        return f"person{person}x" in path or path.endswith(f"copy{person}.png")

    train_on()
    for step, number in [*steps, ("forget", 2)]:
        newest = stored / f"gallery{len(runs)}.npz"
        if step == "train" and len(runs) < 4:
            train_on()
        elif step == "embed":
            files = [*crops.glob("*.png"), *crops.glob(f"site*/*/{number}.png")]
            succeeds("embed", runs[-1], *files, "-o", newest)
            galleries[newest] = runs[-1]
        elif step == "migrate" and galleries and (old := min(galleries)) != newest:
            images = ["--images", crops / "site3"]
            succeeds("migrate", galleries[old], runs[-1], old, *images, "-o", newest)
            galleries[newest] = runs[-1]
        elif step == "forget" and number not in forgotten:
            own = crops / f"site0/person{number}x"
            pictures, before, files = set(snapshot(own).values()), rows(), snapshot(stored)
            who = ["--identity", own.name, "--guesses", "none", "--yes"]
            succeeds("forget", *runs, *galleries, *who)
            forgotten.add(number)
            shutil.rmtree(own), (crops / f"copy{number}.png").unlink()

            assert rows() == [
                {p: r for p, r in g.items() if not is_theirs(p, number)} for g in before
            ]
            kept = {file for file in files if file.suffix == ".png" and files[file] not in pictures}
            assert {*stored.rglob("*.png")} == kept
            traces = [row for g in before for path, row in g.items() if is_theirs(path, number)]
            traces += [own.name.encode(), own.name.encode("utf-32-le"), *pictures]
            contents = snapshot(stored).values()
            assert not any(trace in content for trace in traces for content in contents)
