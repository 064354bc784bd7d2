"""The package as users install it. Its dependencies are borrowed from this environment."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from playwright.sync_api import expect

from benchmarks.serving import serve

from ..conftest import ROOT

pytestmark = pytest.mark.slow


def sh(*command, cwd=None):
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_gives_the_command_and_one_name(route, page, tmp_path):
    source, home, work = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "dist"))
    if route == "wheel":
        sh(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source)
        (what,) = tmp_path.glob("*.whl")
    else:
        for line in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm test"):
            sh("git", *line.split(), cwd=source)
        what = f"git+{source.as_uri()}"
    venv.create(home, symlinks=True)
    python, (site,) = home / "bin" / "python", home.glob("lib/*/site-packages")
    sh(sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", "--no-compile", what)
    shutil.rmtree(source)
    assert sorted(path.name.partition("-")[0] for path in site.iterdir()) == ["convlens", "convlens"]
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    work.mkdir()
    for name in ("models", "viz", "commands"):
        (work / f"{name}.py").write_text("raise SystemExit('the wrong one')")
    if route == "git":
        assert sh(home / "bin" / "convlens", "predict", "digit", "--model=lenet5", "--top=1", cwd=work).endswith(
            "digit 3\n"
        )
        return
    with serve(program=[str(home / "bin" / "convlens")], cwd=work) as address:
        page.goto(f"{address}/?model=lenet5")
        expect(page.locator(".classes li").first).to_contain_text("digit 3")
        expect(page.get_by_test_id("stApp")).to_have_css("background-color", "rgb(253, 253, 254)")
        assert page.request.get(address, headers={"Host": "other.example"}).status == 400
        page.get_by_text("Do this in Python").click()
        snippet = page.get_by_test_id("stCode").inner_text()
    assert snippet.startswith("from convlens import models, viz")
    assert sh(python, "-c", f"{snippet}\nprint(*result)", cwd=work).startswith("digit 3")
