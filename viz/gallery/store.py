"""The index on disk: for each thing recorded, a folder of safetensors files that are written once and never changed.

A file has a row for each of some pictures: its `ids`, any tensors of that length, and perhaps one byte string each,
as `bytes` and their `ends`. Files are mapped into memory, so only what is read takes room. A file's name
ends in the CRC-32 of its contents.
"""

import contextlib
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from ..files import write_whole

FORMAT = 2  # in the folder's name and each file's metadata; raise it when a row's meaning changes
CHECKSUM_CHUNK_BYTES = 2**20

Shard = dict[str, Tensor]


@dataclass(frozen=True)
class Rows:
    """Some pictures' rows, in the order that they were asked for."""

    shards: list[Shard]
    shard_of: Tensor
    row_of: Tensor

    def gather(self, read: Callable[[Shard], Tensor]) -> Tensor:
        """`read` maps one file's rows to as many values."""
        result = None
        for number, shard in enumerate(self.shards):
            values, places = read(shard), (self.shard_of == number).nonzero()[:, 0]
            result = values.new_empty(len(self.row_of), *values.shape[1:]) if result is None else result
            result[places] = values[self.row_of[places]]
        assert result is not None
        return result

    def bytes_of(self, index: int) -> bytes:
        shard, row = self.shards[self.shard_of[index]], int(self.row_of[index])
        return shard["bytes"][shard["ends"][row - 1] if row else 0 : shard["ends"][row]].numpy().tobytes()


class Column:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shards: dict[Path, Shard] = {}
        self._new: list[Shard] = []
        self._new_bytes: list[bytes] = []
        for path in sorted(folder.glob("*.safetensors")):
            with contextlib.suppress(OSError, SafetensorError):
                if path.stem.endswith(f"-{_compute_checksum(path):08x}"):
                    self._shards[path] = load_file(path)
            if path not in self._shards:
                _remove(path)  # Its images are indexed again.

    def has(self, ids: Tensor) -> Tensor:
        return torch.isin(ids, self._ids())

    def add(self, ids: Tensor, fields: Mapping[str, Tensor], strings: Sequence[bytes] = ()) -> None:
        self._new.append({"ids": ids, **{name: values.cpu() for name, values in fields.items()}})
        self._new_bytes += strings

    def save(self) -> None:
        """What was added, as one file that appears whole or not at all. On a full disk it stays in memory."""
        if not self._new:
            return
        shard = {name: torch.cat([part[name] for part in self._new]).contiguous() for name in self._new[0]}
        if self._new_bytes:
            shard["bytes"] = torch.from_numpy(np.frombuffer(b"".join(self._new_bytes), np.uint8).copy())
            shard["ends"] = torch.tensor(list(map(len, self._new_bytes))).cumsum(0)
        data = save(shard, {"format": str(FORMAT)})
        path = self.folder / f"{uuid4().hex}-{zlib.crc32(data):08x}.safetensors"
        self._shards[path], self._new, self._new_bytes = shard, [], []
        with contextlib.suppress(OSError, SafetensorError):
            write_whole(path, data)
            self._shards[path] = load_file(path)

    def keep(self, ids: Tensor) -> Rows:
        """The rows of `ids`, which it must have. Files that hold none of them are deleted."""
        known, order = self._ids().sort(stable=True)
        places = order[torch.searchsorted(known, ids)]
        starts = torch.tensor([0, *(len(shard["ids"]) for shard in self._shards.values())]).cumsum(0)
        numbers = torch.searchsorted(starts, places, right=True) - 1
        used, shard_of = numbers.unique(return_inverse=True)
        paths = list(self._shards)
        kept = [paths[number] for number in used]
        for path in set(paths) - set(kept):
            _remove(path)
        return Rows([self._shards[path] for path in kept], shard_of, places - starts[numbers])

    def _ids(self) -> Tensor:
        return torch.cat([torch.zeros(0, dtype=torch.long), *(shard["ids"] for shard in self._shards.values())])


def _compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(CHECKSUM_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
