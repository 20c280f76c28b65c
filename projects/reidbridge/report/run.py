"""Reading a run folder, in whatever state the run has left it."""

import json
from pathlib import Path
from typing import Any

from reidbridge.config import parse_config
from reidbridge.engine.run_folder import RUN_FOLDER_VERSION, RunFolder
from reidbridge.errors import UserError
from reidbridge.files import check_version

Record = dict[str, Any]


class Run:
    def __init__(self, path: Path) -> None:
        self.folder = folder = RunFolder(path)
        if not folder.config.is_file():
            raise UserError(
                f"{path} is not a run folder: it has no config.yaml. Give an OUTPUT_DIR."
            )
        self.cfg = parse_config(folder.config.read_text("utf-8"))
        self.results = _read(folder.results)
        self.retrievals = _read(folder.retrievals).get("samples", {})
        self.clusters = _read(folder.clusters).get("samples", {})
        # What follows the last line break is still being written.
        lines = folder.metrics.read_bytes().split(b"\n")[:-1] if folder.metrics.exists() else []
        self.records = [_parse(line, folder.metrics) for line in lines]

    def having(self, key: str) -> list[Record]:
        return [record for record in self.records if key in record]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(key for record in self.records for key in record))

    @property
    def site_starts(self) -> list[int]:
        """The steps at which the second and later sites began."""
        pairs = zip(self.records, self.records[1:], strict=False)
        return [before["iteration"] for before, after in pairs if before["site"] != after["site"]]


def _read(path: Path) -> Record:
    return _parse(path.read_bytes(), path) if path.exists() else {}


def _parse(text: bytes, path: Path) -> Record:
    try:
        content = json.loads(text)
        version = content["format_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged, or was not written by reidbridge.") from error
    check_version(version, RUN_FOLDER_VERSION, path)
    return content
