"""Drawn sites: each person is eight blocks of colour, and each camera has a cast of its own."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

PAIR = "camera_a,clip_a,track_a,camera_b,clip_b,track_b,answer"


def draw_site(site, visits, noise=12, clip="monday", first_track=1):
    """Adds a track of three crops for each (person, camera) in turn. Returns their people."""
    site, truth = Path(site), {}
    (site / "pictures").mkdir(parents=True, exist_ok=True)
    is_new = not (site / "crops.csv").exists()
    with (site / "crops.csv").open("a", newline="") as file:
        writer = csv.writer(file)
        writer.writerows([["path", "camera", "clip", "track", "frame", "start", "end"]] * is_new)
        for track, (person, camera) in enumerate(visits, first_track):
            look = np.random.default_rng(person).uniform(60, 195, (4, 2, 3))
            cast = np.random.default_rng(sum(camera.encode())).uniform(-25, 25, 3)
            rng = np.random.default_rng([1, track])
            view = look + cast + rng.normal(0, noise, look.shape)
            for shot in range(3):
                pixels = np.kron(view + rng.normal(0, 4, look.shape), np.ones((8, 8, 1)))
                path = f"pictures/{person:04}_{track}_{shot}.png"
                Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(site / path)
                writer.writerow([path, camera, clip, track, 10 * track + shot, track, track + 0.5])
            truth[str(track)] = person
    return truth


def everywhere(people, cameras=("door", "hall", "yard")):
    return [(person, camera) for camera in cameras for person in range(people)]


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def people_of(site):
    return {row["track"]: int(row["person"]) for row in table(Path(site, "people.csv"))}


def groups(people):
    """The partition of the tracks, whatever the people are called."""
    return {frozenset(t for t in people if people[t] == person) for person in people.values()}


def write_answers(site, *rows):
    """Each row is two tracks' numbers and a word."""
    cameras = {row["track"]: row["camera"] for row in table(Path(site, "crops.csv"))}
    lines = [
        f"{cameras[str(a)]},monday,{a},{cameras[str(b)]},monday,{b},{word}" for a, b, word in rows
    ]
    Path(site, "answers.csv").write_text("\n".join([PAIR, *lines]))
