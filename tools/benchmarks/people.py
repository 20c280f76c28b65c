"""Link a site whose people are known, after answering review's questions as a user would.

The answers are model-made from the true identities, and go through the code that the page uses.
They are added to the site's answers.csv. One answer in twenty has one candidate wrong.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from reidbridge import Embedder
from reidbridge.data.crops import numbered
from reidbridge.people.census import take_census
from reidbridge.people.index import index_of
from reidbridge.people.review.questions import CANDIDATES, TO_TEACH, Question
from reidbridge.people.review.session import Session
from reidbridge.people.scoring import RankOne, best_matches, drawn_tracks
from reidbridge.people.tracks import Track

WRONG = 1 / 20


def truth_of(tracks: list[Track], table: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """Each track's person, or -1, and its weight: frames with a table, and otherwise crops."""
    if table is None:
        names = (Counter(Path(crop).name.split("_")[0] for crop in t.crops) for t in tracks)
        people = [counts.most_common(1)[0][0] for counts in names]
        return numbered(people), np.array([len(track.crops) for track in tracks])
    with table.open(newline="") as file:
        known = {(row["camera"], row["track"]): row["person"] for row in csv.DictReader(file)}
    people = [known.get((track.camera, track.track.partition("_")[0])) for track in tracks]
    return numbered(people), np.array(
        [(t.last_frame or 0) - (t.first_frame or 0) + 1 for t in tracks]
    )


def idf1(truth: np.ndarray, weights: np.ndarray, people: np.ndarray) -> float:
    shared = np.zeros((truth.max() + 2, people.max() + 1))
    np.add.at(shared, (truth + 1, people), weights)
    return 100 * shared[1:][linear_sum_assignment(-shared[1:])].sum() / shared[1:].sum()


def answer(session: Session, truth: np.ndarray, rng: np.random.Generator) -> None:
    assert session.question
    track, candidates, _ = session.question
    same = {other for other in candidates if truth[other] == truth[track]}
    if rng.random() < WRONG:
        same ^= {int(rng.choice(candidates))}
    session.answer(same if truth[track] >= 0 else None)


def at_random(session: Session, rng: np.random.Generator) -> Question:
    """Any track beside its best matches in other cameras, for comparison."""
    looks, cameras = session.linker.looks, session.linker.cameras
    track = int(rng.integers(len(looks)))
    cosines = np.where(cameras == cameras[track], -1, looks @ looks[track])
    return Question(track, np.argsort(-cosines)[:CANDIDATES].tolist(), TO_TEACH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("site", type=Path)
    parser.add_argument("--truth", type=Path, help="camera,track,person; default: Market's names")
    parser.add_argument("--questions", type=int, nargs="+", default=[0], help="when to score")
    parser.add_argument("--random", action="store_true", help="ask about tracks at random")
    parser.add_argument("--score", type=Path, nargs="+", default=[], metavar="MODEL")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    embedder, rng = Embedder(args.model), np.random.default_rng(args.seed)
    session = Session(args.site, embedder)
    truth, weights = truth_of(session.tracks, args.truth)
    for asked in range(max(args.questions) + 1):
        if asked in args.questions and (census := take_census(args.site, embedder)):
            score = idf1(truth, weights, census.people)
            print(f"{asked} questions: IDF1 {score:.1f} for {truth.max() + 1} people. {census}")
        if args.random:
            session.question = at_random(session, rng)
        if session.question and asked < max(args.questions):
            answer(session, truth, rng)
    print(session.gains())
    person = dict(zip(session.linker.place, truth, strict=True))
    for model in args.score:
        matches = best_matches(index_of(args.site, Embedder(model)), [*person])
        true = 100 * np.mean([person[track] == person[match] for track, match in matches.items()])
        drawn = {track: matches[track] for track in drawn_tracks(session.answers)}
        print(f"{model}: true Rank-1 {true:.0f}%; answered {RankOne.of(drawn, session.known)}")


if __name__ == "__main__":
    main()
