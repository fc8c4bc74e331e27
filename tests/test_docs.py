import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest
import typer

import geoannot
from geoannot.cli import app

REPOSITORY = Path(__file__).parents[1]
DOCTEST_MODULES = [path for path in sorted(REPOSITORY.glob("geoannot/**/*.py")) if ">>> " in path.read_text()]
PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
REFERENCE = (REPOSITORY / "docs" / "reference.md").read_text()
CLI = typer.main.get_command(app)


def get_reference_section(heading):
    """Return the text between `heading` and the next heading of the reference page."""
    match = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#+ |\Z)", REFERENCE, re.MULTILINE | re.DOTALL)
    assert match, f"docs/reference.md has no heading {heading!r}"
    return match[1]


def get_option_names(command):
    return {name for parameter in command.params for name in parameter.opts if name.startswith("--")}


def find_option_names(text):
    return set(re.findall(r"--[a-z][a-z-]*", text))


@pytest.mark.parametrize("path", DOCTEST_MODULES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_docstring_examples_pass(path):
    name = ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")
    failed, attempted = doctest.testmod(import_module(name))
    assert attempted > failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_relative_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("name", CLI.commands)
def test_reference_documents_command_and_its_options(name):
    assert get_option_names(CLI.commands[name]) <= find_option_names(get_reference_section(name))


def test_reference_documents_global_options():
    assert get_option_names(CLI) <= find_option_names(get_reference_section("Commands"))


@pytest.mark.parametrize("name", sorted(set(geoannot.__all__) - {"__version__"}))
def test_reference_documents_public_name(name):
    assert f"geoannot.{name}" in REFERENCE


@pytest.mark.slow
def test_reference_python_example_runs(tmp_path, monkeypatch, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", REFERENCE, re.DOTALL)
    for name in ("jobs", "geoannot"):
        example = example.replace(f'"{name}/', f'"{REPOSITORY.as_posix()}/{name}/')
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert "Rides used: 10" in capsys.readouterr().out
