import re

import pytest

import cli

from .conftest import ROOT

pytestmark = pytest.mark.slow


def examples(path):
    return re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "path", [path for path in sorted(ROOT.glob("docs/*.md")) if examples(path)], ids=lambda p: p.name
)
def test_examples_run_and_their_claims_hold(path, pretrained):
    pretrained("resnet18")
    source = "\n".join(examples(path))
    assert "assert " in source
    exec(source, {})


def test_the_command_lines_examples_run(pretrained, tmp_path, monkeypatch):
    pretrained("vgg16")
    monkeypatch.chdir(tmp_path)
    for line in re.findall(r"(?m)^convlens (.*)", (ROOT / "docs" / "command-line.md").read_text("utf-8")):
        assert cli.main(line.split()) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["poster.tif", "why.png"]


def test_links_between_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / name).read_text("utf-8", "replace"))
            assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], (page, anchor)
