"""The manual's examples run, and its links lead somewhere."""

import inspect
import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from cli_support import Shell
from harness import llvm_tool, run_python
from manual_pages import FENCED, PAGES, ROOT, WALKTHROUGHS, list_blocks, page_id

from tools.devtools import dialect

# test_guides.py runs the others.
REFERENCE = [page for page in PAGES if page not in WALKTHROUGHS]


@pytest.mark.parametrize(
    "page", [page for page in REFERENCE if list_blocks(page, "python")], ids=page_id
)
def test_the_examples_of_a_page_run(page):
    # A signature on its own shows keyword-only arguments, and is not a statement.
    programs = [block for block in list_blocks(page, "python") if ", *, " not in block]
    assert programs
    output = run_python(*programs)
    if page == ROOT / "docs/patch.md":
        assert output + "\n" in list_blocks(page, "")


def list_commands(page):
    text = "".join(list_blocks(page, "sh")).replace("\\\n", " ")
    return re.findall(r"^(?:build/bin/)?normc (.*)", text, re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(list_commands, REFERENCE)), ids=page_id)
def test_the_commands_of_a_page_run(page, normc_cli, tmp_path):
    sh = Shell(normc_cli, tmp_path)
    sh.env["NORMC_TUNING_FILE"] = str(sh / "tuning.json")
    np.save(sh / "x.npy", np.ones((8, 64), np.float32))
    np.save(sh / "w.npy", np.ones(64, np.float32))
    source = "".join(
        list_blocks(page, "python") or list_blocks(ROOT / "docs/language.md", "python")
    )
    for command in list_commands(page):
        for name in re.findall(r"(\w+\.py):", command):
            (sh / name).write_text(source)
        sh.succeeds(*shlex.split(command, comments=True))


def test_the_manifest_builds(normc_cli, tmp_path):
    (manifest,) = list_blocks(ROOT / "docs/ahead-of-time.md", "json")
    sh = Shell(normc_cli, tmp_path)
    (sh / "kernels.json").write_text(manifest)
    shutil.copy(ROOT / "docs/examples/norms.py", sh.folder)
    sh.succeeds("build", "kernels.json")


def test_the_signatures_are_those_of_the_code():
    text = "".join(list_blocks(ROOT / "docs/operators.md", "python"))
    listed = re.findall(r"^(ops|nn)\.(\w+)\(([^.][^)]*)\)", text, re.MULTILINE)
    assert len(listed) > 8
    for module, name, parameters in listed:
        actual = inspect.signature(getattr(import_module(f"normc.{module}"), name)).parameters
        shown = inspect.signature(eval(f"lambda {' '.join(parameters.split())}: None")).parameters
        assert list(shown.values()) == [p.replace(annotation=p.empty) for p in actual.values()]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\(([\w./-]+\.\w+)?(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.is_file(), name
        assert not anchor or anchor in list_anchors(target), f"{name}#{anchor}"


def test_the_dialect_reference_is_current():
    expected = dialect.render(Path(llvm_tool("llvm-tblgen")))
    assert dialect.PAGE.read_text() == expected, "run tools/dev format"
