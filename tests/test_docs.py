"""The manual is true: its examples run, its commands parse, its links lead somewhere."""

import ast
import inspect
import os
import re
import shlex
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import pytest

import schuss
from schuss.cli import arguments, main
from schuss.data.scan import Scan
from schuss.inference import Summary

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def code_of(page, language):
    """The page's blocks in this language, at their own line numbers."""
    text, code = page.read_text("utf-8"), ""
    for block in FENCED.finditer(text):
        if block[1] == language:
            code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + block[2]
    return code


@pytest.mark.parametrize("page", [p for p in PAGES if code_of(p, "python")], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    # In a process of their own, since a rule or an estimator that a page defines is known from then on.
    runner = "import sys; exec(compile(sys.stdin.buffer.read(), sys.argv[1], 'exec'))"
    done = subprocess.run(
        [sys.executable, "-c", runner, page],
        input=code_of(page, "python").encode(),
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"},
        capture_output=True,
        timeout=1800,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")


def check_commands(text):
    """Parse each `schuss` command that has more than its name, and count them."""
    lines = re.findall(r"(?:^|\| |-m )\s*schuss ([^|>\n]+)", text.replace("\\\n", " "), re.MULTILINE)
    for words in (shlex.split(line, comments=True) for line in lines if "--help" not in line):
        assert arguments.parse(words).command == words[0]
    return len(lines)


def test_the_manuals_commands_parse():
    assert sum(check_commands(code_of(page, "sh")) for page in PAGES) > 5


@pytest.mark.parametrize("command", ["fit", "predict", "compare", "show", "demo"])
def test_help_has_examples_that_parse(command, capsys):
    assert main([command, "--help"]) == 0
    assert check_commands(capsys.readouterr().out.partition("examples:")[2])


def prose_of(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def is_own(thing):
    return str(getattr(thing, "__module__", None)).startswith("schuss.")


def undocumented(name, thing):
    """The names without a docstring, of this one and of all that is public in it."""
    if inspect.isclass(thing):  # not an inherited one, nor what `dataclass` makes up
        text = ast.get_docstring(ast.parse(inspect.getsource(thing)).body[0])
    else:
        text = inspect.getdoc(thing)
    if not text:
        yield name
    if inspect.isclass(thing) or inspect.ismodule(thing):
        for inner, member in inspect.getmembers(thing):
            is_property = isinstance(member, property | cached_property)
            if not inner.startswith("_") and (is_property or (callable(member) and is_own(member))):
                yield from undocumented(f"{name}.{inner}", member)


def test_every_public_name_has_a_docstring():
    public = {name: getattr(schuss, name) for name in schuss.__all__} | {"Scan": Scan, "Summary": Summary}
    assert [found for name, thing in public.items() for found in undocumented(name, thing)] == []
