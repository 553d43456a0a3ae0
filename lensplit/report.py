"""Short tables of results, and the same as JSON."""

import json
from pathlib import Path
from typing import Any

from lensplit.formats.atomic import write_text


def table(rows: list[dict[str, Any]]) -> str:
    """Return rows that share their keys as aligned text."""
    cells = [list(rows[0])]
    cells += [
        [f"{v:.4g}" if isinstance(v, float) else str(v) for v in row.values()] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in cells
    )


def write_json(content: Any, path: Path | None, *, overwrite: bool) -> None:
    """Write ``content`` atomically, if a path is given."""
    if path is not None:
        write_text(path, json.dumps(content, indent=2) + "\n", overwrite=overwrite)
