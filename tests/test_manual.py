"""The manual's links and examples."""

import re
from pathlib import Path

import pytest

from stvs_sim import load_case, simulate

ROOT = Path(__file__).resolve().parents[1]


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL
    )


def test_the_simulators_examples_run():
    exec("".join(blocks("simulator.md", "python")), names := {})
    untouched, reclosed, shed = names["runs"].voltage.sel(time=1.0).min("bus").values
    assert untouched < min(reclosed, shed)


def test_the_example_lists_of_contingencies_run(tmp_path):
    (tmp_path / "list.csv").write_text(blocks("contingencies.md", "csv")[0])
    (tmp_path / "tables.toml").write_text(blocks("contingencies.md", "toml")[0])
    tables = load_case(tmp_path / "tables.toml")
    listed = load_case(tmp_path / "tables.toml", ["contingencies='list.csv'"])
    assert listed.contingency[1].model_dump() == tables.contingency[1].model_dump()
    assert simulate(tables).status.values.tolist() == [0, 0]


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("[cd]*/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
