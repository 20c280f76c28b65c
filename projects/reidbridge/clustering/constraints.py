"""Making any clustering obey what is known of its crops."""

import numpy as np
from sklearn.preprocessing import normalize

from reidbridge.clustering.agglomeration import average_linkage, components, group_means
from reidbridge.data.constraints import Constraints
from reidbridge.data.sampler import rows_by_label
from reidbridge.data.tracks import Tracks


def obeying(
    labels: np.ndarray, embeddings: np.ndarray, known: Constraints, tracks: Tracks | None
) -> np.ndarray:
    """[N] labels, with -1 for outliers, that keep known people whole and strangers apart.

    Clusters that share a person are joined. One that then holds strangers is built again from its
    people and tracks, each of which goes to the side that it resembles.
    """
    count, is_known = len(labels), known.people >= 0
    clusters = np.where(labels < 0, labels.max() + 1 + np.arange(count), labels)
    first_person = clusters.max() + 1
    links = np.stack([clusters, first_person + known.people], 1)[is_known]
    clusters = components(links, first_person + known.people.max() + 1)[clusters]
    pieces = tracks.with_lone_crops().numbers if tracks else np.arange(count)
    units = np.where(is_known, known.people, known.people.max() + 1 + pieces)
    looks, result = normalize(embeddings), np.full(count, -1)
    for rows in rows_by_label(clusters):
        inside = known.apart[np.isin(known.apart, known.people[rows]).all(1)]
        if len(inside):
            names, leaves = np.unique(units[rows], return_inverse=True)
            tree = average_linkage(looks[rows], leaves, np.searchsorted(names, inside))
            result[rows] = rows[tree.labels()[leaves]]
        elif len(rows) > 1 or labels[rows[0]] >= 0:
            result[rows] = rows[0]
    return result


def drawn_together(rows: np.ndarray, known: Constraints) -> np.ndarray:
    """[N, D] unit-length rows, with each known person's moved most of the way to their mean."""
    (own,) = np.nonzero(known.people >= 0)
    if not len(own):
        return rows
    people = np.unique(known.people[own], return_inverse=True)[1]
    moved = rows.copy()
    moved[own] = normalize(rows[own] + 3 * normalize(group_means(rows[own], people))[people])
    return moved
