import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowd import draw_site, everywhere, groups, people_of, table
from reidbridge import Embedder
from reidbridge.data.answers import Knowledge
from reidbridge.people import census
from reidbridge.people.index import Index, index_of, stored_indexes, unit
from reidbridge.people.linking import Linker
from reidbridge.people.tracks import Track, seen_together
from support import completes, refuses, start, succeeds

MARKUP = "<img src=x onerror=alert(1)></script>"


@pytest.mark.parametrize(
    "visits",
    [
        everywhere(12),
        everywhere(12, ["door"] * 3),
        [(person, f"camera{person % 3}") for person in range(24)] * 2,
        everywhere(2),
        [(0, "door")],
    ],
    ids=["all cross", "one camera", "nobody crosses", "two people", "one track"],
)
def test_it_finds_the_people_with_no_threshold(visits, guide):
    truth = draw_site("site", visits, noise=8)
    said = succeeds("link", guide, "site")
    assert groups(people_of("site")) == groups(truth)
    count, fewest, most = map(
        int, re.search(r"(\d+) pe\w+ \(probably (\d+) to (\d+)", said).groups()
    )
    assert fewest <= count == len({*truth.values()}) <= most
    first = [*table("site/people.csv")[0].items()]
    assert [name for name, _ in first] == [
        "person",
        "camera",
        "clip",
        "track",
        "first_frame",
        "last_frame",
        "start",
        "end",
    ]
    assert [cell for _, cell in first][2:] == ["monday", "1", "10", "12", "1", "1.5"]


def test_a_model_that_spreads_strangers_little_still_has_lookalikes(guide):
    draw_site("site", everywhere(30, ("door", "hall")))
    linker = Linker(index_of(Path("site"), Embedder(guide)))
    cosines = np.kron(np.diag(np.linspace(0.3, 0.9, 30)), np.ones((2, 2)))
    cosines[:2, 2:4] = cosines[2:4, :2] = 0.18
    np.fill_diagonal(cosines, 1)
    linker.looks, linker.spread = np.linalg.cholesky(cosines).astype(np.float32), 0.03
    labels = linker.link(Knowledge([])).labels
    assert (labels[::2] == labels[1::2]).all() and len(set(labels)) == 30


def test_a_joined_guide_unites_a_person_whom_the_trained_network_splits(guided_run, guide):
    draw_site("site", everywhere(12, ["door"] * 4))
    index_of(Path("site"), Embedder(guided_run))
    index, width = Index.read(*stored_indexes(Path("site"))), Embedder(guide).runtime.width
    assert index.guide_width == width
    rng, counts = np.random.default_rng(0), []
    by_network = np.eye(24).repeat(2, 0)  # two clusters for each person
    by_guide = unit(rng.normal(size=(12, 256)).repeat(4, 0) + 0.8 * rng.normal(size=(48, 256)))
    index.rows = np.hstack([0.6**0.5 * by_network, 0.4**0.5 * by_guide]).astype(np.float16)
    for guide_width in (256, 0):
        index.guide_width = guide_width
        counts.append(len(set(Linker(index).link(Knowledge([])).labels)))
    assert counts == [12, 24]


def test_twins_who_are_seen_together_stay_two_but_cameras_may_overlap(guide):
    draw_site("site", [*everywhere(8), (0, "door")], noise=8)
    manifest = Path("site/crops.csv")
    text = manifest.read_text().replace(",25,250,", ",25,11,")  # beside track 1, in its camera
    manifest.write_text(text.replace(",10,100,", ",10,20,"))  # when track 2 is in another
    succeeds("link", guide, "site")
    people = people_of("site")
    assert people["1"] != people["25"]
    assert people["2"] == people["10"]


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 9), st.integers(0, 4)), max_size=12)
)
def test_seen_together_is_sharing_a_frame_of_a_clip(spans):
    tracks = [
        Track("door", clip, "1", first, first + more, "", "", []) for clip, first, more in spans
    ]
    frames = [{(clip, first + n) for n in range(more + 1)} for clip, first, more in spans]
    expected = [(i, j) for j in range(len(spans)) for i in range(j) if frames[i] & frames[j]]
    assert sorted(tuple(sorted(pair)) for pair in seen_together(tracks).tolist()) == sorted(
        expected
    )


def test_new_footage_alone_is_embedded_and_people_keep_their_numbers(guide, monkeypatch):
    truth = draw_site("site", everywhere(10)[::-1], noise=8)
    succeeds("link", guide, "site")
    before, embedded, embed = people_of("site"), [], Embedder.__call__
    truth |= draw_site("site", everywhere(12, ["gate", "door"]), 8, "tuesday", 100)
    header, *rows = Path("site/crops.csv").read_text().splitlines()
    Path("site/crops.csv").write_text("\n".join([header, *rows[::-1]]))
    monkeypatch.setattr(
        Embedder, "__call__", lambda e, files: embedded.extend(files) or embed(e, files)
    )
    succeeds("link", guide, Path("site").rename("moved"))
    after = people_of("moved")
    assert len(embedded) == 24 * 3
    assert groups(after) == groups(truth)
    assert before.items() <= after.items()
    assert {after["110"], after["111"]} == {11, 12}


def test_a_changed_or_damaged_crop_or_index_is_noticed(guide):
    truth = draw_site("site", everywhere(8), noise=8)
    succeeds("link", guide, "site")
    for shot in range(3):
        shutil.copy(f"site/pictures/0001_2_{shot}.png", f"site/pictures/0000_1_{shot}.png")
    Path("site/pictures/0002_3_0.png").write_bytes(b"half")
    assert "1 damaged or missing crops" in succeeds("link", guide, "site")
    assert groups(people_of("site")) == groups(truth | {"1": 1})
    (index,) = Path("site/index").glob("*.safetensors")
    index.write_bytes(index.read_bytes()[:100])
    assert "Embedding 24 new tracks" in succeeds("link", guide, "site")


def test_a_stop_between_its_files_loses_no_number(guide, monkeypatch):
    draw_site("site", everywhere(6), noise=8)
    succeeds("link", guide, "site")
    before = people_of("site")
    draw_site("site", everywhere(8, ["gate"]), 8, first_track=50)
    with monkeypatch.context() as patch:
        patch.setattr(census, "write_roster", lambda *_: sys.exit(9))
        with pytest.raises(SystemExit):
            succeeds("link", guide, "site")
    assert people_of("site") == before
    succeeds("link", guide, "site")
    assert before.items() < people_of("site").items()


def test_what_is_no_site_or_not_its_own_is_refused(guide):
    assert "is not a site" in refuses("link", guide, ".")
    draw_site("site", everywhere(2))
    succeeds("link", guide, "site")
    annotated = Path("site/people.csv").read_text().replace(",end", ",end,notes")
    Path("site/people.csv").write_text(annotated)
    assert "would be overwritten" in refuses("link", guide, "site")
    assert Path("site/people.csv").read_text() == annotated


def test_a_search_gives_each_track_once_with_its_person_and_loads_little(guide):
    draw_site("site", everywhere(8, ["door", "=hall", "yard"]), noise=8)
    words = ["search", str(guide), "--gallery", "site", "--query", "site/pictures/0004_5_0.png"]
    assert "no person yet" in succeeds(*words)
    succeeds("link", guide, "site")
    for _ in range(2):
        succeeds(*words, "--top", 3, "-o", "found.csv", "-o", "found.png")
    found = table("found.csv")
    assert {(row["track"], row["camera"], row["start"]) for row in found} == {
        *(("5", "door", "5"), ("13", "'=hall", "13"), ("21", "yard", "21"))
    }
    assert {int(row["person"]) for row in found} == {people_of("site")["5"]}
    code = f"from reidbridge.cli import main; main({words}); import sys; print(*sys.modules)"
    loaded = completes(start(["-c", code], program=[sys.executable])).split()
    assert {"torch", "scipy", "faiss"}.isdisjoint(loaded)


@pytest.mark.browser
def test_the_page_shows_pictures_and_timelines_and_names_stay_text(guide, browser, monkeypatch):
    monkeypatch.setattr("reidbridge.people.page._PEOPLE_OF_A_SCREEN", 5)
    draw_site("my site #1", everywhere(12, ["door", MARKUP, "yard"]), noise=8)
    succeeds("link", guide, "my site #1")
    page, complaints = browser.new_page(viewport={"width": 390, "height": 4000}), []
    page.on("console", complaints.append), page.on("pageerror", complaints.append)
    page.goto(Path("my site #1/people.html").absolute().as_uri())
    page.wait_for_load_state("networkidle")
    assert page.locator("#summary").inner_text().startswith("12 people")
    assert [page.locator(kind).count() for kind in (".person", "img", ".lane span")] == [5, 15, 15]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth === 16)")
    assert MARKUP in page.locator("#person-1 .timeline").inner_text()
    assert page.locator("[onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    lefts = [bar.bounding_box()["x"] for bar in page.locator("#person-1 .lane span").all()]
    assert lefts[1] < lefts[0] < lefts[2]  # the lanes are sorted by name
    page.fill("#find", "12"), page.press("#find", "Enter")
    assert page.locator(".person h2").all_inner_texts() == [
        "Person 11 3 tracks",
        "Person 12 3 tracks",
    ]
    assert not complaints
