"""The manual builds as a site, which has every public name and needs no network."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from manual_pages import ROOT

# One worker builds the site for all of these.
pytestmark = pytest.mark.xdist_group("site")


@pytest.fixture(scope="module")
def build(
    tmp_path_factory: pytest.TempPathFactory,
) -> tuple[Path, subprocess.CompletedProcess[str]]:
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", str(folder)]
    return folder, subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.fixture
def site(build: tuple[Path, subprocess.CompletedProcess[str]]) -> Path:
    return build[0]


def test_the_site_builds_with_no_warning(
    build: tuple[Path, subprocess.CompletedProcess[str]],
) -> None:
    assert build[1].returncode == 0, build[1].stderr


@pytest.mark.parametrize(
    "name", ["normc", "normc.language", "normc.nn", "normc.ops", "normc.serving"]
)
def test_every_public_name_is_in_the_reference(name: str, site: Path) -> None:
    module = import_module(name)
    page = (site / f"{name.replace('normc', 'api').replace('.', '/')}.html").read_text()
    for member in module.__all__:
        value = getattr(module, member)
        if callable(value):
            assert value.__doc__, f"{name}.{member} has no docstring"
            assert f'id="{name}.{member}"' in page
        else:
            assert re.search(rf"<code>({name}\.)?{member}</code>", page), member


def test_no_page_loads_anything_from_the_network(site: Path) -> None:
    pages = list(site.rglob("*.html"))
    assert site / "guides/model.html" in pages
    for page in pages:
        assert not re.findall(r'<(?:script|link|img)\b[^>]*="(?:https?:)?//', page.read_text()), (
            page
        )


def test_search_has_what_it_needs_in_a_folder(site: Path) -> None:
    (script,) = re.findall(r'src="([^"]*iframe-worker[^"]*)"', (site / "index.html").read_text())
    assert "lunr" in (site / script).read_text()
    assert "normc.ops.rms_norm" in (site / "search/search_index.js").read_text()
