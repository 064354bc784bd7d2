"""The command line. It imports nothing heavy until there is work to do, so that `--help` is quick."""

import argparse
import contextlib
import importlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

# Exit codes; argparse uses 2.
FAILED = 1
SKIPPED = 3
INTERRUPTED = 130
TERMINATED = 143

INTERPOLATIONS = ("bilinear", "bicubic", "nearest", "lanczos", "box", "hamming")
HEADS = ("softmax", "sigmoid", "binary", "embedding", "regression", "segmentation")


class Terminated(KeyboardInterrupt):
    """SIGTERM arrived. Code that saves on Ctrl-C handles it too."""


class Option(NamedTuple):
    name: str
    default: Any  # or the function that parses it, if it has none
    help: str
    link: str | None = None  # its name in the page's link, if that is another; "" if the page has none
    choices: Sequence[str] = ()


class Command(NamedTuple):
    help: str
    takes: str  # "picture" (or a directory of them), "folder" or "" for nothing
    options: Sequence[Option] = ()
    model: str = "resnet18"
    suffix: str = ".png"


CLASS = Option("target", str, "a class's name or number (default: the likeliest)")
LAYER, CHANNEL = (
    Option("layer", str, "a layer's name"),
    Option("channel", int, "a channel of --layer, in place of a class"),
)
WHOLE = Option("whole", False, "keep the whole image, not the center crop")
EXPLAINING = [CLASS, LAYER, CHANNEL, WHOLE]
STYLE = Option("style", list, "a style's file or sample; repeat it to blend", "")

COMMANDS = {
    "predict": Command("the likeliest classes", "picture", [Option("top", 5, "how many"), WHOLE], suffix=""),
    "layers": Command("each layer's shape and cost", "", suffix=".csv"),
    "filters": Command("a convolution's filters", "", [LAYER]),
    "activations": Command("every channel of a layer", "picture", [LAYER, WHOLE]),
    "saliency": Command(
        "a map from gradients",
        "picture",
        [
            Option("method", "grad_cam", "which", choices=["grad_cam", "gradient", "smoothgrad", "integrated"]),
            *EXPLAINING,
        ],
    ),
    "guided": Command(
        "guided backprop and its kin",
        "picture",
        [
            Option("method", "guided_backprop", "which", "", ["guided_backprop", "deconvnet", "guided_grad_cam"]),
            *EXPLAINING,
        ],
    ),
    "occlusion": Command(
        "what covering each part costs",
        "picture",
        [
            Option("window", 32, "in pixels"),
            Option("stride", 16, "in pixels"),
            Option("fill", "mean", "the patch", choices=["mean", "black", "white", "blur"]),
            *EXPLAINING,
        ],
    ),
    "attention": Command("a transformer's attention rollout", "picture", [WHOLE], "vit_small_patch16_224"),
    "compare": Command("deletion and insertion areas of each map", "picture", [CLASS, WHOLE], suffix=".csv"),
    "fool": Command(
        "another answer from an invisible change",
        "picture",
        [
            Option("into", str, "the class to get"),
            Option("budget", 4, "in levels of 255"),
            Option("steps", 40, "of descent", "fool_steps"),
        ],
    ),
    "maximize": Command(
        "the image that a class or channel likes best",
        "",
        [
            CLASS,
            LAYER,
            CHANNEL,
            Option("size", int, "in pixels", "ideal_size"),
            Option("steps", 256, "of ascent", "ideal_steps"),
        ],
    ),
    "dream": Command(
        "DeepDream",
        "picture",
        [
            LAYER,
            Option("size", 640, "the longer side", "dream_size"),
            Option("strength", 1.0, "how far it may stray"),
            Option("octaves", 4, "sizes to work through"),
            Option("steps", 60, "of ascent", "dream_steps"),
            Option("print_size", int, "then enlarge it to this longer side"),
        ],
    ),
    "invert": Command(
        "an image from a layer's activations",
        "picture",
        [
            LAYER,
            Option("steps", 200, "of descent", "inversion_steps"),
            WHOLE,
        ],
        "vgg16",
    ),
    "texture": Command(
        "more of a sample",
        "picture",
        [
            Option("width", 384, "in pixels"),
            Option("height", 256, "in pixels"),
            Option("tile", False, "without seams"),
            Option("scale", 1.0, "of the sample", "texture_scale"),
            Option("steps", 200, "of descent", "texture_steps"),
        ],
        "vgg16",
    ),
    "stylize": Command(
        "style transfer",
        "picture",
        [
            STYLE,
            Option("size", 512, "the longer side"),
            Option("style_weight", 12.0, "1 is light, 25 strong"),
            Option("tv_weight", 3.0, "smoothness"),
            Option("style_scale", 1.0, "the size of the strokes"),
            Option("look", "painterly", "which", choices=["painterly", "classic"]),
            Option("keep_colours", False, "of the photo"),
            Option("start", "photo", "from", choices=["photo", "noise"]),
            Option("unlimited_distance", False, "let a low style weight change the photo without bound", ""),
            Option("mask", str, "a file, white where the photo stays", ""),
            Option("steps", 60, "of descent", "style_steps"),
            Option("print_size", int, "then enlarge it to this longer side"),
        ],
        "vgg16",
    ),
    "train-style": Command(
        "train a fast style on a directory",
        "folder",
        [
            STYLE,
            Option("preset", str, "(default: full on a GPU)", choices=["small", "full"]),
            Option("steps", int, "of training"),
            Option("style_weight", 12.0, "1 is light, 25 strong"),
            Option("resume", str, "a trained style to go on from"),
        ],
        "vgg16",
        ".safetensors",
    ),
    "paint": Command(
        "apply a fast style",
        "picture",
        [
            Option("painter", str, "its file (default: the built-in one)", ""),
            Option("size", 1024, "the longer side", "paint_size"),
            Option("strength", 1.0, "0 is the photo", "paint_strength"),
        ],
        "vgg16",
    ),
    "embed": Command(
        "a directory as points in a plane",
        "folder",
        [
            LAYER,
            Option("method", "tsne", "which", choices=["tsne", "pca"]),
        ],
        suffix=".csv",
    ),
    "neighbours": Command(
        "a directory's nearest images to one",
        "folder",
        [
            Option("to", str, "that image"),
            LAYER,
            Option("top", 8, "how many"),
        ],
        suffix=".csv",
    ),
    "patches": Command("a directory's top patches for a channel", "folder", [LAYER, CHANNEL]),
    "mistakes": Command("a labeled directory's mistakes", "folder", suffix=".csv"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        self.exit(2, f"{self.prog}: {message}. See --help.\n")


def parser() -> argparse.ArgumentParser:
    whole = _Parser(
        "convlens", description="Look inside image networks. With no command, it starts the app.", allow_abbrev=False
    )
    whole.add_argument(
        "--model", dest="functions", action="append", default=[], metavar="FILE.py:FUNCTION", help="for the app"
    )
    whole.epilog = "The app also takes Streamlit's options, such as --server.port=8600."
    commands = whole.add_subparsers(dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        one = commands.add_parser(name, help=command.help, description=command.help, allow_abbrev=False)
        if command.takes:
            one.add_argument(
                "input", help="a directory" if command.takes == "folder" else "a file, a directory or a sample's name"
            )
        for option in command.options:
            _add(one, option)
        common = one.add_argument_group("for every command")
        if command.suffix:
            kinds = ".png, .jpg, .tif or .npy" if command.suffix == ".png" else command.suffix
            common.add_argument("-o", "--out", type=Path, help=f"a {kinds} file, or a directory for many")
            common.add_argument("--force", action="store_true", help="replace earlier ConvLens outputs")
        for option in [
            Option("model", command.model, "a name, a checkpoint or file.py:function"),
            Option("architecture", str, "of a checkpoint that fits several"),
            Option("untrained", False, "with random weights"),
            Option("input_size", _parse_size, "the network's, in pixels: one side, or HEIGHTxWIDTH"),
            Option("resize", _parse_size, "before the center crop: the shorter side, or HEIGHTxWIDTH"),
            Option("crop", str, "in place of --resize: the center crop's fraction, or squeeze"),
            Option("crop_mode", str, "as in timm", choices=["center", "squash", "border"]),
            Option("interpolation", str, "of the resize", choices=INTERPOLATIONS),
            Option("mean", str, "of the normalization, as 0.5 or 0.4,0.5,0.6"),
            Option("std", str, "the same"),
            Option("labels", str, "a text or JSON file of class names"),
            Option("head", str, "what the output means (default: inferred)", choices=HEADS),
            Option("multi_label", False, "the same as --head sigmoid"),
            Option("model_output", str, "the index or key of the output to use, if the model returns several"),
            Option("device", str, "cpu, cuda, cuda:1 or mps (default: the best)"),
            Option("seed", 0, "of all chance"),
        ]:
            _add(common, option)
    return whole


def _parse_size(text: str) -> int | tuple[int, int]:
    sides = text.lower().replace("×", "x").split("x")
    if len(sides) > 2 or not all(side.isdecimal() for side in sides):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 224 or 256x128")
    return int(sides[0]) if len(sides) == 1 else (int(sides[0]), int(sides[1]))


def _add(to: Any, option: Option) -> None:
    flag, default = "--" + option.name.replace("_", "-"), option.default
    if default is False:
        to.add_argument(flag, action="store_true", help=option.help)
    elif default is list:
        to.add_argument(flag, action="append", required=True, help=option.help)
    elif callable(default):
        to.add_argument(
            flag, type=default, choices=option.choices or None, required=option.name in ("into", "to"), help=option.help
        )
    else:
        to.add_argument(
            flag,
            type=type(default),
            default=default,
            choices=option.choices or None,
            help=f"{option.help} (default: {default})",
        )


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    for_streamlit = [word for word in arguments if word.startswith("--") and "." in word.partition("=")[0]]
    if any("=" not in word for word in for_streamlit):
        parser().error("write Streamlit's options with an equals sign, as in --server.port=8600")
    options = parser().parse_args([word for word in arguments if word not in for_streamlit])
    if options.command is None:
        return _start_app(for_streamlit, options.functions)
    if for_streamlit or options.functions:
        parser().error("options of the app do not go with a command; put --model after the command")
    try:
        commands = importlib.import_module(f"{__package__}.commands" if __package__ else "commands")
        with _raise_on_sigterm():
            report = commands.run(options, COMMANDS[options.command])
    except (ValueError, OSError, MemoryError, RuntimeError) as error:
        print(f"convlens: {' '.join(str(error).split()) or type(error).__name__}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt as interrupt:
        return TERMINATED if isinstance(interrupt, Terminated) else INTERRUPTED
    if report.failed_count:
        return FAILED
    return SKIPPED if report.skipped_count or report.unmatched_count else 0


@contextlib.contextmanager
def _raise_on_sigterm() -> Iterator[None]:
    def raise_terminated(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `timeout` sends it twice, and the second would abort the save.
        raise Terminated

    if threading.current_thread() is not threading.main_thread():  # Only that thread may set a handler.
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, raise_terminated)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _start_app(flags: Sequence[str], functions: Sequence[str]) -> int:
    """With -P, a `models.py` in the working directory cannot stand in for ours."""
    app, ours = Path(__file__).with_name("app.py"), [f"--model={function}" for function in functions]
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(app), *flags, "--", *ours]
    if os.name == "posix":
        os.execv(sys.executable, command)  # so that signals reach the server
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
