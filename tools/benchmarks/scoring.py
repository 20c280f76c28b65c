"""Scoring at MSMT17's size against fast-reid's Cython ranking, which needs a compiler and 13 GB."""

import argparse
import importlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import DEVICE, embeddings, hardware, measure

from reidbridge.config import get_cfg
from reidbridge.evaluation.ranking import Labels
from reidbridge.evaluation.scoring import score

# isort: split
import fastreid.evaluation
from fastreid.utils.compute_dist import build_dist


def compile_ranking(folder: str) -> Callable[..., Any]:
    shutil.copy(Path(fastreid.evaluation.__file__).parent / "rank_cylib/rank_cy.pyx", folder)
    build = (
        "import numpy, setuptools, Cython.Build; setuptools.setup("
        "ext_modules=Cython.Build.cythonize('rank_cy.pyx'), include_dirs=[numpy.get_include()])"
    )
    command = [sys.executable, "-c", build, "build_ext", "--inplace"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    sys.path.append(folder)
    return importlib.import_module("rank_cy").evaluate_cy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=11_659)
    parser.add_argument("--gallery", type=int, default=82_161)
    args = parser.parse_args()
    sizes = [args.queries, args.gallery]
    features, identities, cameras = (part.split(sizes) for part in embeddings(sum(sizes), 2048, 31))
    print(hardware())

    def reidbridge() -> dict[str, float]:
        labels = (
            Labels(i.to(DEVICE), c.to(DEVICE)) for i, c in zip(identities, cameras, strict=True)
        )
        return score(*(side.to(DEVICE) for side in features), *labels, get_cfg().TEST)

    ours = measure(reidbridge)
    print(
        f"reidbridge: {ours};",
        *(f"{key} {ours.result[key]:.3f}" for key in ("mAP", "Rank-1", "mINP")),
    )
    with tempfile.TemporaryDirectory() as folder:
        rank = compile_ranking(folder)
        labels = [side.numpy() for side in (*identities, *cameras)]
        theirs = measure(lambda: rank(build_dist(*features, "cosine"), *labels, 50))
    cmc, precisions, penalties = (100 * np.asarray(part) for part in theirs.result)
    metrics = f"mAP {precisions.mean():.3f} Rank-1 {cmc[0]:.3f} mINP {penalties.mean():.3f}"
    print(f"fast-reid:  {theirs}; {metrics}")
    print(f"{theirs.seconds / ours.seconds:.1f} times as long")


if __name__ == "__main__":
    main()
