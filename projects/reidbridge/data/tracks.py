"""What a tracker knows: which crops it took for one person, and who was seen together."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from reidbridge.data.crops import numbered


@dataclass(frozen=True)
class Tracks:
    """Of N crops. Each array is [N] int64, with -1 for a crop without a track or a frame."""

    numbers: np.ndarray  # from 0, without gaps
    moments: np.ndarray  # equal for the crops of one frame, and rising with time within a track

    @classmethod
    def of(
        cls,
        recordings: Sequence[Hashable],
        names: Sequence[Hashable | None],
        frames: Sequence[float | None],
    ) -> "Tracks | None":
        """Names and frames count within a recording. None if no crop has a track."""
        clips = numbered(recordings)
        numbers = numbered(
            None if name is None else (clip, name)
            for clip, name in zip(clips.tolist(), names, strict=True)
        )
        if (numbers < 0).all():
            return None
        times = np.array(frames, float)
        timed = np.isfinite(times) & (numbers >= 0)
        moments = np.full(len(numbers), -1)
        instants = np.stack([clips, times], 1)[timed]
        moments[timed] = np.unique(instants, axis=0, return_inverse=True)[1].ravel()
        return cls(numbers, moments)

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    def subset(self, rows: np.ndarray) -> "Tracks | None":
        numbers = numbered(None if number < 0 else number for number in self.numbers[rows].tolist())
        return Tracks(numbers, self.moments[rows]) if (numbers >= 0).any() else None

    def with_lone_crops(self) -> "Tracks":
        """With a track of its own for each crop that has none."""
        lone = self.numbers < 0
        return Tracks(np.where(lone, self.count + lone.cumsum() - 1, self.numbers), self.moments)

    def members(self) -> list[np.ndarray]:
        """Each track's rows, in the order of time as far as it is known."""
        order = np.lexsort((self.moments, self.numbers))
        order = order[self.numbers[order] >= 0]
        return np.split(order, np.bincount(self.numbers[order]).cumsum()[:-1])

    def together(self) -> sparse.csr_array:
        """[T, T], true for two tracks that share a frame, and so are two people."""
        timed = self.moments >= 0
        places = (self.numbers[timed], self.moments[timed])
        seen = sparse.csr_array(
            (np.ones(timed.sum(), bool), places), (self.count, self.moments.max() + 2)
        )
        later = sparse.triu(seen @ seen.T, 1)
        return sparse.csr_array(later + later.T)
