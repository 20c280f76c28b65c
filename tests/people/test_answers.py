"""Answers bind link, training and forget, however their file was written."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowd import PAIR, draw_site, everywhere, people_of, table, write_answers
from reidbridge.data.answers import Answer, Knowledge
from support import IDM, STREAM, USL, assert_same_weights, refuses, saved, snapshot, succeeds, train

KEYS = {"DATASETS.TARGETS": "site", "DATASETS.HELD_OUT": 0, "DATASETS.TESTS": []}
KEYS |= {"SOLVER.MAX_EPOCH": 1, "SOLVER.ITERS_PER_EPOCH": 1}


@pytest.fixture(autouse=True)
def ten_people(desk):
    """Person p has the tracks p + 1, p + 11 and p + 21."""
    draw_site("site", everywhere(10), noise=8)


def classes_of(run):
    """By track, the classes of its crops in the last epoch."""
    found = {}
    for path, _, label, *_ in saved(run)["progress"]["history"][-1]["crops"]:
        found.setdefault(int(Path(path).name.split("_")[1]), set()).add(label)
    return found


@pytest.mark.parametrize(
    "text",
    [
        f"{PAIR}\ndoor,monday,1,hall,monday,12,same\ndoor,monday,3,hall,monday,13,different",
        f"My answers\n\n{PAIR.upper()};Notes\n".replace(",", ";")
        + "Door;;1.0;HALL;;12;Same;ok\n;;;;;;\ndoor;;3;hall;;13;same\nhall;;13;door;;3; NO \n",
        "camera_a,track_a,camera_b,track_b,answer\ndoor,1,hall,12,yes\ndoor,3,hall,13,no\n"
        "door,4,hall,14,different\ndoor,4,hall,14,unsure",
    ],
)
def test_link_obeys_each_pairs_last_row(text, guide):
    Path("site/answers.csv").write_text(text, "utf-16")
    succeeds("link", guide, "site")
    people = people_of("site")
    assert people["1"] == people["12"]
    assert people["3"] != people["13"]
    assert people["4"] == people["14"]


def test_faults_and_contradictions_are_named(guide):
    write_answers("site", (1, 11, "same"), (11, 21, "same"), (1, 21, "different"))
    assert "line 2 contradicts the later lines 3, 4" in succeeds("link", guide, "site")
    write_answers("site", (1, 11, "maybe"))
    assert "line 2: the answer is 'maybe'" in refuses("link", guide, "site")
    Path("site/answers.csv").write_text(f"{PAIR}\ndoor,monday,1,hall,monday,99,same")
    assert "tracks that the site lacks, on lines 2" in succeeds("link", guide, "site")


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.booleans()), max_size=14))
def test_knowledge_is_the_closure_of_the_newest_answers_that_agree(rows):
    answers = [Answer(a, b, same, line) for line, (a, b, same) in enumerate(rows) if a != b]
    person, apart, seen = list(range(8)), [], set()

    def relation(a, b):
        two = {person[a], person[b]}
        return len(two) == 1 or (
            False if any({person[x], person[y]} == two for x, y in apart) else None
        )

    for a, b, same, *_ in reversed(answers):
        if frozenset((a, b)) not in seen and relation(a, b) is None:
            apart += [(a, b)] * (not same)
            person = [person[a] if same and own == person[b] else own for own in person]
        seen.add(frozenset((a, b)))
    known = Knowledge(answers)
    assert all(known.relation(a, b) == relation(a, b) for a in range(8) for b in range(8))


@pytest.mark.parametrize("config", [USL, IDM, STREAM, "configs/baselines/spcl_cpu_small.yml"])
def test_every_recipe_trains_on_them(config):
    write_answers(
        "site", (1, 12, "same"), (12, 23, "same"), (4, 14, "different"), (1, 11, "different")
    )
    found = classes_of(train(config, "run", KEYS))
    assert found[1] == found[12] == found[23] != {-1}
    assert not found[4] & found[14] and not found[1] & found[11]


def held_out_of(run):
    crops = saved(run)["progress"]["history"][-1]["held_out"]
    return {int(Path(path).name.split("_")[1]) for path, *_ in crops}


def test_linked_tracks_are_trained_on_and_later_answers_do_not_change_which_are():
    keys = KEYS | {"DATASETS.HELD_OUT": 0.1}
    drawn = held_out_of(train(USL, "before", keys))
    linked = {(track + 9) % 30 + 1 for track in drawn} | drawn
    unmatched, *strangers = [track for track in range(1, 31) if track not in linked][:9]
    write_answers(
        "site",
        *((track, (track + 9) % 30 + 1, "same") for track in drawn),
        *((unmatched, other, "different") for other in strangers),
    )
    answered = held_out_of(train(USL, "after", keys))
    assert len(answered) == 3 and unmatched in answered and not answered & linked

    longer = keys | {"SOLVER.MAX_EPOCH": 2}
    assert held_out_of(train(USL, "before", longer, "--resume")) == drawn
    Path("site/answers.csv").unlink()
    assert held_out_of(train(USL, "after", longer, "--resume")) == answered


def test_questions_that_score_are_not_trained_on():
    unanswered = train(USL, "before", KEYS)
    Path("site/answers.csv").write_text(f"{PAIR},purpose\ndoor,monday,1,hall,monday,12,same,score")
    assert_same_weights(train(USL, "after", KEYS), unanswered)


def test_a_few_identities_in_a_manifest_are_answers(guide):
    names = {"1": "ann", "12": "Ann", "11": "bob"}
    rows = [
        ",".join([*row.values(), names.get(row["track"], "")]) for row in table("site/crops.csv")
    ]
    Path("site/crops.csv").write_text(
        "\n".join(["path,camera,clip,track,frame,start,end,identity", *rows])
    )
    found = classes_of(train(USL, "run", KEYS | {"MODEL.GUIDE": guide}))
    assert found[1] == found[12] != found[11]


def test_forget_follows_confirmed_links_and_leaves_no_trace(guide):
    write_answers("site", (5, 15, "same"), (15, 2, "different"), (1, 11, "same"))
    succeeds("link", guide, "site")
    before, index = people_of("site"), next(Path("site/index").glob("*.safetensors"))
    request = ["forget", "site", "--like", "site/pictures/0004_5_0.png", "--model", guide, "--yes"]
    said = refuses(*request, "--likeness", 4)
    assert "guesses are undecided" in said
    assert people_of("site") == {
        track: before[track] for track in before if track not in ("5", "15")
    }
    assert [row["track_a"] for row in table("site/answers.csv")] == ["1"]
    assert not any(re.search(rb"0004_1?5_", content) for content in snapshot(Path("site")).values())
    assert b"0004_25_" in index.read_bytes()  # which only the model links with them
    succeeds(*request, "--guesses", "1")
    assert not any(b"0004_" in content for content in snapshot(Path("site")).values())
    assert "Embedding" not in succeeds("link", guide, "site")
    assert people_of("site").items() < before.items()
