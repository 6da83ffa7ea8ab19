"""Writes docs/dialect.md from the dialects' specifications, given the path of llvm-tblgen."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "dialect.md"


def _section(heading: str, record: dict[str, Any], *facts: str) -> list[str]:
    summary = record["summary"].rstrip(".") + "."
    description = textwrap.dedent(record["description"]).strip()
    return [heading, *filter(None, [" ".join([summary, *facts]), description])]


def _list(label: str, dag: dict[str, Any]) -> list[str]:
    names = [f"`{name}`" for _, name in dag["args"]]
    return [f"{label} {', '.join(names)}."] if names else []


def _describe(tblgen: Path, dialect: str) -> list[str]:
    headers, prefix = tblgen.resolve().parents[1] / "include", dialect.title()
    source = f"dialects/{prefix}/{prefix}Ops.td"
    command = [str(tblgen), "--dump-json", "-I.", f"-I{headers}", source]
    records = json.loads(subprocess.check_output(command, cwd=ROOT))

    def of_class(name: str) -> list[dict[str, Any]]:
        return [
            records[each] for each in records["!instanceof"][name] if each.startswith(f"{prefix}_")
        ]

    parts = _section(f"## The `{dialect}` dialect", records[f"{prefix}_Dialect"])
    for kind, sigil in (("TypeDef", "!"), ("AttrDef", "#")):
        for record in of_class(kind):
            heading = f"### `{sigil}{dialect}.{record['mnemonic']}`"
            parts += _section(heading, record, *_list("It takes", record["parameters"]))
    for op in of_class("Op"):
        parts += _section(
            f"### `{dialect}.{op['opName']}`", op, *_list("It takes", op["arguments"])
        )
    return parts


def render(tblgen: Path) -> str:
    parts = ["<!-- Made from dialects/*/*.td by `tools/dev format`. -->", "# The dialects"]
    return "\n\n".join(parts + _describe(tblgen, "norm") + _describe(tblgen, "tile")) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(Path(sys.argv[1])))
