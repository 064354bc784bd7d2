"""Messages on standard error, and the counts that decide the exit code."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm


@dataclass
class Report:
    """Prints each problem as it occurs."""

    skipped_count: int = 0
    unmatched_count: int = 0
    failed_count: int = 0

    def add_skipped(self, path: Path | str, reason: str) -> None:
        self.skipped_count += 1
        print_message(f"skipped {path}: {reason}")

    def add_unmatched(self, name: str, reason: str) -> None:
        self.unmatched_count += 1
        print_message(f"unmatched {name}: {reason}")

    def add_failed(self, path: Path | str, reason: str) -> None:
        self.failed_count += 1
        print_message(f"failed {path}: {reason}")

    def print_summary(self) -> None:
        counts = {"skipped": self.skipped_count, "unmatched": self.unmatched_count, "failed": self.failed_count}
        if any(counts.values()):
            print_message(", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count))


def print_message(text: str) -> None:
    tqdm.write(f"convlens: {escape_unprintable(text)}", file=sys.stderr)


def escape_unprintable(text: Path | str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(text))
