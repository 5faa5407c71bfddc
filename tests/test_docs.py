"""The tutorials' commands, at small budgets; and what any page links to or names."""

import re
import shlex

import pytest

from kinemimic.cli import main
from kinemimic.commands import every_group
from kinemimic.config.keys import fields_of
from tests.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SMALL = {
    "train": "--max_samples 3000 --batch_size 1024 --init_samples 1024 --test_episodes 1 "
    "--num_workers 1 --rand_seed 1",
    "eval": "--episodes 1",
    "export": "--hardware false",
}
OTHER_PROGRAMS = {
    "help",
    "json",
    "key",
    "force",
    "no",
    "ntasks",
    "time",
    "requeue",
    "open",
    "signal",
    "skills",
}


@pytest.mark.parametrize("name", ["first-skill", "your-take", "your-robot"])
def test_a_tutorial_runs_and_prints_what_it_shows(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / f"docs/tutorials/{name}.md").read_text()
    blocks = re.findall(r"```sh\n(kinemimic .*?)```\n(?:\n```text\n(.*?)```)?", page, re.DOTALL)
    assert len(blocks) >= 5
    for commands, shown in blocks:
        for line in commands.splitlines():
            _, command, *words = shlex.split(line, comments=True)
            small = SMALL.get(command, "")
            if command == "play":
                small = "--seconds 0.1" if "--record" in words else "--dry_run true"
            status = main([command, *words, *small.split()])
            # So short a run leaves a policy that may fall, or fail a check.
            assert status == 0 or (status == 1 and command in ("eval", "export")), line
        printed = "".join(capsys.readouterr())
        if shown and command != "train":
            assert shown.split()[0] in printed, line
    for result in re.findall(r"--(?:out|record) (\S+)", "".join(each for each, _ in blocks)):
        assert (tmp_path / result).stat().st_size


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_page_links_to_what_exists_and_names_real_keys(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    named = set(re.findall(r"(?<![\w-])--([a-z]\w*[a-z])\b(?!_)", text)) - OTHER_PROGRAMS
    assert named - {"level_advantages"} <= fields_of(every_group()).keys()
