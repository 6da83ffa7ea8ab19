"""A reader who follows a guide sees what the guide says.

A block with a title is saved as that file, and an `sh` block is run. A `text` block is the output
of the commands before it, in which `...` stands for anything.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from manual_pages import FENCED, ROOT, WALKTHROUGHS, list_blocks, page_id

# These install or build something, or start a server. Other tests cover them.
NOT_RUN = ("pip install ", "tools/dev ", "vllm serve ")
GUIDES = ROOT / "docs/guides"


class Reader:
    """Works in an empty folder, with the commands that a wheel puts on the PATH."""

    def __init__(self, command: Path, folder: Path) -> None:
        self.folder = folder
        path = [str(command.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
        # The guides show what a machine with no GPU prints.
        self.env = os.environ | {
            "PATH": os.pathsep.join(path),
            "CUDA_VISIBLE_DEVICES": "",
            "PYTHONUNBUFFERED": "1",
        }

    def run(self, commands: str, status: int = 0) -> str:
        process = subprocess.run(
            ["bash", "-ec", commands],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
            check=False,
        )
        assert process.returncode == status, f"{commands}\n{process.stdout}"
        return process.stdout

    def save_files(self, page: Path) -> None:
        for _, name, text in FENCED.findall(page.read_text()):
            if name:
                (self.folder / name).write_text(text)

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))


@pytest.fixture
def reader(normc_cli: Path, tmp_path: Path) -> Reader:
    return Reader(normc_cli, tmp_path)


@pytest.mark.parametrize("page", WALKTHROUGHS, ids=page_id)
def test_a_guide_prints_what_it_shows(page: Path, reader: Reader) -> None:
    assert list_blocks(page, "text"), "a guide must show the reader that it worked"
    output = ""
    for language, name, text in FENCED.findall(page.read_text()):
        if name:
            (reader.folder / name).write_text(text)
        elif language == "sh" and not text.startswith(NOT_RUN):
            output = reader.run(text)
        elif language == "text":
            # Libraries may print warnings first.
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output("..." + text, output, flags), output


def test_the_triton_guides_kernel_runs_with_its_imports_changed(reader: Reader) -> None:
    page = GUIDES / "triton.md"
    reader.save_files(page)
    (imports,) = (block for block in list_blocks(page, "python") if "as triton" in block)
    reader.edit("rms.py", "import triton\nimport triton.language as tl\n", imports)
    reader.edit("check.py", "rms.rms_kernel = normc.from_triton(rms.rms_kernel)", "")
    assert "agrees with PyTorch" in reader.run("python check.py")


def test_the_simulator_catches_the_triton_guides_bug(reader: Reader) -> None:
    reader.save_files(GUIDES / "triton.md")
    reader.edit("rms.py", "mask=inside), mask=inside)", "mask=inside))")
    assert "normc.SimulatorError" in reader.run("NORMC_TARGET=sim:sm_90 python check.py", status=1)


def test_the_shipping_guide_shows_the_generated_declaration(reader: Reader) -> None:
    page = GUIDES / "ship.md"
    reader.save_files(page)
    reader.run(list_blocks(page, "sh")[0])
    header = (reader.folder / "kernels.h").read_text()
    assert re.sub(r"\s", "", list_blocks(page, "c")[0]) in re.sub(r"\s", "", header)
