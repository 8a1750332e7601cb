"""Models and pictures, kept once in the log folder under their hash."""

import hashlib
import shutil
from pathlib import Path

from fieldfix.drivers.files.output import atomic


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Store:
    """With no folder, as for a CSV, files stay where they are and nothing is written."""

    def __init__(self, log_dir: Path | None = None) -> None:
        self._folder = log_dir and log_dir / "store"
        self._outside: dict[str, Path] = {}

    def add(self, path: Path) -> str:
        """Keep a copy of the file, and give its hash."""
        digest = self.borrow(path)
        if self._folder and not (self._folder / digest).exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic(self._folder / digest) as temporary:
                shutil.copyfile(path, temporary)
        return digest

    def borrow(self, path: Path) -> str:
        """Know the file by its hash, without copying it."""
        digest = file_hash(path)
        self._outside[digest] = path
        return digest

    def path(self, digest: str) -> Path:
        if self._folder and digest.isalnum() and (self._folder / digest).exists():
            return self._folder / digest
        if digest not in self._outside:
            raise ValueError(f"the log's store folder lacks the file {digest[:12]}")
        return self._outside[digest]
