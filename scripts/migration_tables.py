"""Write the generated tables of docs/migration.md: python -m scripts.migration_tables"""

import json
import textwrap
from collections import defaultdict
from pathlib import Path

from benchmarks.report import rewrite
from visops.compat.mmcv._extension import implemented
from visops.compat.mmcv._repairing import FILES, repairs_of

PAGE = Path(__file__).parents[1] / "docs" / "migration.md"


def entry_points():
    return textwrap.fill(", ".join(f"`{name}`" for name in implemented()) + ".", width=120)


def repairs():
    rows = [f"| `{name}` | {repair.__doc__} |" for file in FILES for name, repair in repairs_of(file).items()]
    return "\n".join(["| In `mmcv.ops` | The fault that is repaired |", "|---|---|", *rows]).replace("``", "`")


def survey(toolbox):
    results = json.loads(Path(__file__).with_name(f"survey_{toolbox}.json").read_text())
    failed = defaultdict(list)
    for folder, result in results.items():
        if failure := result["failure"]:
            cause = "`` " + failure.replace("|", "\\|") + " ``"
            failed[cause].append(f"`{folder}/{result['config']}`")
    running = sum(result["failure"] is None for result in results.values())
    rows = [f"| {', '.join(configs)} | {cause} |" for cause, configs in failed.items()]
    return "\n".join(
        [f"**{running} of {len(results)} run.** The others:", "", "| Config | Cause |", "|---|---|", *rows]
    )


def write(page=PAGE):
    rewrite(page, "entry points", entry_points())
    rewrite(page, "repairs", repairs())
    for toolbox in ("mmdet", "mmrotate", "mmdet3d"):
        rewrite(page, f"{toolbox} survey", survey(toolbox))


if __name__ == "__main__":
    write()
