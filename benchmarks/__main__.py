"""Prints Markdown tables. Each group of rows has a process of its own, so that it starts cold."""

import argparse
import importlib
import subprocess
import sys

GROUPS = [
    "interaction",
    "recipes",
    "maximize",
    "attribution",
    "gallery",
    "networks",
    "studio",
    "limits",
    "features",
    "pages",
    "load",
]

parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument("group", nargs="?", choices=GROUPS, help="(default: all)")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--method", action="append", help="a part of one group, such as occlusion, batch or dream")
parser.add_argument("--model", action="append", help="for attribution, networks and the maker of class pictures")
parser.add_argument("--image", help="a file or a sample's name, in place of the usual picture")
parser.add_argument("--style", default="stained_glass", help="the same, for style transfer")
parser.add_argument("--size", type=int, action="append", help="for recipes (default: 256 and 384; 512 on a GPU)")
parser.add_argument("--whole", action="store_true", help="for attribution: the whole picture, not the centre crop")
parser.add_argument("--folder", help="labelled pictures in place of the built-in crops")
parser.add_argument("--count", type=int, action="append", help="for the gallery's growth: how many pictures")
parser.add_argument("--unseen", nargs="+", help="for fast style: photos that it is not trained on")
parser.add_argument("--out", help="for the studio: a folder for the pictures and the trained style")
parser.add_argument("--steps", type=int, help="for the large render: fewer, to see its memory sooner")
parser.add_argument("--baseline", help="for interaction: another checkout, whose default style run is the reference")
parser.add_argument("--tabs", type=int, default=20, help="for the load test")
parser.add_argument("--minutes", type=float, default=10, help="for the load test")
options = parser.parse_args()

if options.group is None:
    sys.exit(max(abs(subprocess.call([sys.executable, "-m", "benchmarks", group, *sys.argv[1:]])) for group in GROUPS))

import torch  # noqa: E402 (the process that only starts the others needs none of these)

import viz  # noqa: E402

from . import rows  # noqa: E402

group = importlib.import_module(f"benchmarks.{options.group}")
columns, capability = getattr(group, "COLUMNS", rows.COLUMNS), torch.backends.cpu.get_cpu_capability()
print(f"\n{options.group}: {viz.describe_device(viz.best_device())}, {capability}, torch {torch.__version__}\n")
print(rows.line(*columns), rows.line(*["---"] * len(columns)), sep="\n")
for row in group.measure(options):
    print(row, flush=True)
