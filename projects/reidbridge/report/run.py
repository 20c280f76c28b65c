"""Reading a run folder, in whatever state the run has left it."""

import itertools
from pathlib import Path
from typing import Any

from reidbridge.checkpoint.run_folder import RunFolder, parse_record, read_record
from reidbridge.config import parse_config
from reidbridge.errors import UserError

Record = dict[str, Any]


class Run:
    def __init__(self, path: Path) -> None:
        self.folder = folder = RunFolder(path)
        if not folder.config.is_file():
            raise UserError(
                f"{path} is not a run folder: it has no config.yaml. Give an OUTPUT_DIR."
            )
        self.cfg = parse_config(folder.config.read_text("utf-8"))
        self.results = read_record(folder.results)
        self.retrievals = read_record(folder.retrievals).get("samples", {})
        self.clusters = read_record(folder.clusters).get("samples", {})
        # What follows the last line break is still being written.
        lines = folder.metrics.read_bytes().split(b"\n")[:-1] if folder.metrics.exists() else []
        self.records = [parse_record(line, folder.metrics) for line in lines]

    @property
    def finished(self) -> bool:
        """Where the results do not say, a run is finished once it has its final model."""
        has_model = self.folder.final.exists() or not self.folder.metrics.exists()
        return self.results.get("finished", has_model)

    def having(self, key: str) -> list[Record]:
        return [record for record in self.records if key in record]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(key for record in self.records for key in record))

    @property
    def site_starts(self) -> list[int]:
        """The steps at which the second and later sites began."""
        pairs = itertools.pairwise(self.having("lr"))
        return [before["iteration"] for before, after in pairs if before["site"] != after["site"]]
