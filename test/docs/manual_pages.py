"""The pages of the manual, and the blocks of code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The pages that a reader follows from top to bottom, saving files and running commands.
WALKTHROUGHS = [ROOT / "docs/install.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
# Its groups are a block's language, the file that the reader saves it as, and its text.
FENCED = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def page_id(page: Path) -> str:
    return str(page.relative_to(ROOT))


def list_blocks(page: Path, language: str) -> list[str]:
    return [text for kind, _, text in FENCED.findall(page.read_text()) if kind == language]
