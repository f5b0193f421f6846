"""The data file: each section's raw records, and the machine that they came from."""

import json
from pathlib import Path
from typing import Any

Results = dict[str, dict[str, Any]]


def load(path: Path) -> Results:
    return json.loads(path.read_text(encoding="utf-8"))


def save(path: Path, results: Results) -> None:
    """A record has a line to itself, so that the file can be searched and compared."""
    sections = [
        f'"{name}": {{"machine": {json.dumps(section["machine"])}, "records": [\n'
        + ",\n".join(map(json.dumps, section["records"]))
        + "\n]}"
        for name, section in results.items()
    ]
    path.write_text("{\n" + ",\n".join(sections) + "\n}\n", encoding="utf-8")
