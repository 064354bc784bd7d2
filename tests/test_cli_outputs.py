"""The command line never loses a file, and resumes an interrupted batch."""

import os
import shutil
import signal
from pathlib import Path

import pytest

import cli
import viz
from commands import techniques
from viz.painter.training import Training

DIGIT_PNG = viz.encode(viz.resize(viz.sample("digit"), (48, 48)))
CAT_PNG = viz.encode(viz.resize(viz.sample("cat"), (48, 64)))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files({"in/a.png": DIGIT_PNG, "in/b.png": CAT_PNG, "in/c.png": DIGIT_PNG})


@pytest.fixture
def computed_sources(monkeypatch):
    """The names of the files that `saliency` has processed. A name in `terminate_at` raises SIGTERM instead."""

    class SourceLog(list):
        terminate_at = None

    log = SourceLog()
    compute_saliency = techniques.saliency

    def record_source(context):
        if Path(context.source).name == log.terminate_at:
            signal.raise_signal(signal.SIGTERM)
        log.append(Path(context.source).name)
        return compute_saliency(context)

    monkeypatch.setattr(techniques, "saliency", record_source)
    return log


def write_files(files):
    for name, data in files.items():
        viz.write_whole(Path(name), data)


def run_cli(line):
    return cli.main([*line.split(), *([] if "--model " in line else ["--model", "lenet5"])])


@pytest.mark.parametrize(
    ("line", "name"),
    [
        *(("saliency cat", f"out.{suffix}") for suffix in ("png", "jpg", "tif", "npy")),
        ("layers", "out.csv"),
        ("train-style in --style brick --steps 1", "out.safetensors"),
    ],
)
def test_force_replaces_only_own_outputs(line, name, capsys):
    output = Path(name)
    assert run_cli(f"{line} -o {name}") == 0
    original = output.read_bytes()
    assert run_cli(f"{line} -o {name}") == cli.FAILED
    assert "--force" in capsys.readouterr().err
    os.utime(output, (0, 0))
    assert run_cli(f"{line} -o {name} --force") == 0
    assert output.stat().st_mtime > 0

    foreign = CAT_PNG if name.endswith("png") else original + b"edited"
    output.write_bytes(foreign)
    assert run_cli(f"{line} -o {name} --force") == cli.FAILED
    assert output.read_bytes() == foreign


def test_png_with_recipe_is_own_output_unless_it_is_an_input(capsys):
    own = viz.with_recipe(CAT_PNG, viz.Recipe("dream", "resnet18", {}))
    write_files({"own.png": own, "in/sub/a.png": own})
    Path("link.png").symlink_to("own.png")
    for line in (
        "saliency own.png -o own.png",
        "saliency link.png -o in/../own.png",
        "stylize cat --style own.png -o own.png",
        "stylize cat --style brick --mask own.png -o own.png",
        "saliency in -o in/sub",
        "patches in -o in/sub/a.png",
    ):
        assert run_cli(f"{line} --force") == cli.FAILED
        assert "is an input" in capsys.readouterr().err
    assert Path("own.png").read_bytes() == Path("in/sub/a.png").read_bytes() == own
    assert run_cli("saliency cat -o own.png --force") == 0
    assert viz.read_recipe(Path("own.png").read_bytes()).technique == "saliency"


def test_own_table_is_an_input_once_it_is_the_label_table(capsys):
    assert run_cli("embed in --method pca") == 0
    shutil.copy("in-embed.csv", "in/labels.csv")
    assert run_cli("mistakes in -o in/labels.csv --force") == cli.FAILED
    assert "is an input" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["saliency .", "embed . --method pca", "saliency . -o .."])
def test_output_in_or_above_input_directory_can_be_replaced(line, monkeypatch):
    monkeypatch.chdir("in")
    assert run_cli(line) == 0
    assert run_cli(f"{line} --seed 1 --force") == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cat -o in/a.png/sub/out.png", "not a directory"),
        ("in -o in/a.png/sub", "not a directory"),
        (f"cat -o {'a' * 300}.png", "too long"),
        (f"cat -o new/{'a' * 300}/out.png", "too long"),
        ("in -o out --force", "not a regular file"),
    ],
    ids=range(5),
)
def test_output_path_is_validated_before_any_work(line, cause, computed_sources, capsys):
    Path("out/c.png").mkdir(parents=True)
    assert run_cli(f"saliency {line}") == cli.FAILED
    assert cause in capsys.readouterr().err
    assert computed_sources == []
    assert sorted(path.name for path in Path().iterdir()) == ["in", "out"]


def test_file_created_during_the_work_is_kept(monkeypatch):
    def create_file_meanwhile(context):
        Path("out.csv").write_text("notes")
        return b"result"

    monkeypatch.setattr(techniques, "layers", create_file_meanwhile)
    assert run_cli("layers -o out.csv") == 0
    assert (Path("out.csv").read_text(), Path("out 2.csv").read_text()) == ("notes", "result")


def test_interrupted_batch_resumes(computed_sources):
    handler = signal.getsignal(signal.SIGTERM)
    computed_sources.terminate_at = "c.png"
    assert run_cli("saliency in") == cli.TERMINATED
    assert signal.getsignal(signal.SIGTERM) == handler
    computed_sources.terminate_at = None
    assert run_cli("saliency in") == run_cli("saliency in") == 0
    assert computed_sources == ["a.png", "b.png", "c.png"]

    computed_sources.clear()
    for other_settings in ("--target 1", "--std 2", "--whole"):
        assert run_cli(f"saliency in {other_settings}") == cli.FAILED
    write_files({"in/a.png": CAT_PNG})
    assert run_cli("saliency in") == cli.FAILED
    assert run_cli("saliency in --force") == 0
    assert computed_sources == ["a.png"]


def test_sigterm_saves_training(monkeypatch, capsys):
    run_step = Training._step

    def terminate_after_two_steps(training):
        if training.step == 2:
            signal.raise_signal(signal.SIGTERM)
        return run_step(training)

    monkeypatch.setattr(Training, "_step", terminate_after_two_steps)
    assert run_cli("train-style in --style brick") == cli.TERMINATED
    assert viz.load_painter("in-train-style.safetensors").about["steps"] == 2
    resume_options = capsys.readouterr().out.partition("Continue with")[2]
    assert run_cli(f"train-style in --style brick --steps 1 {resume_options}") == 0
    assert viz.load_painter("in-train-style.safetensors").about["steps"] == 3


def test_failed_fool_has_nonzero_exit_code(capsys):
    for source in ("in/a.png", "in", "in"):  # A resumed batch does not count a failure as finished.
        assert run_cli(f"fool {source} --into 6 --budget 1 --steps 1") == cli.FAILED
        assert "does not fool" in capsys.readouterr().err
    assert run_cli("fool digit --into 8 --budget 90 -o fooled.png") == 0
    assert run_cli("predict fooled.png --top 1") == 0
    assert capsys.readouterr().out.endswith("digit 8\n")


def test_fool_classifies_the_encoded_file(monkeypatch, capsys):
    monkeypatch.setitem(viz.images.export.STILL, "JPEG", {"qtables": [[255] * 64] * 2})
    line = "fool cat --into 2 --budget 16"
    assert run_cli(f"{line} -o fooled.png") == 0
    assert run_cli(f"{line} -o fooled.jpg") == cli.FAILED
    assert "JPEG" in capsys.readouterr().err
