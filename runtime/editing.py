"""Changes to the layout that come over the link. The site file is the one place that keeps them."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from fieldfix.drivers.files.output import atomic
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.inputs import Configure, Input
from fieldfix.runtime.layout import Layout
from fieldfix.runtime.site import load_site, parse_site, patched

UPLOADS = "uploads"  # beside the site file
PICTURES = {b"\x89PNG\r\n\x1a\n": ".png", b"\xff\xd8\xff": ".jpg"}


class Editor:
    def __init__(
        self, engine: Engine, path: Path, submit: Callable[[Input], None], now: Callable[[], float]
    ) -> None:
        self._engine, self._path, self._submit, self._now = engine, path, submit, now

    def load(self) -> None:
        """Raises ValueError if the site cannot work."""
        self._submit(self._configuration(load_site(self._path).layout, "load"))
        if faults := self._engine.faults:
            raise ValueError(f"{self._path}: {faults[0]}")

    def edit(self, patch: dict[str, Any]) -> None:
        """A patch from an operator, who may change the layout but name no file."""
        if other := sorted(patch.keys() - Layout.__struct_fields__):
            raise ValueError(f"{other[0]} can be changed only in the site file")
        self._write(patch, "edit", allowed=set(self._engine.survey.layout.paths))

    def undo(self) -> None:
        if not self._engine.state.undo:
            raise ValueError("there is nothing to undo")
        self._write(self._engine.state.undo[-1], "undo")

    def upload_model(self, quantity: str, data: bytes) -> None:
        from fieldfix.runtime.models import load_model

        def check(path: Path) -> None:
            try:
                model = load_model(path)
            except ValueError as error:
                raise ValueError(str(error).replace(str(path), "the upload")) from None
            if model.quantity != quantity and model.quantity in self._engine.mappers:
                raise ValueError(f"that is a model of {model.quantity}, not of {quantity}")

        self._write({"fields": {quantity: {"model": self._keep(data, ".npz", check)}}}, "edit")

    def upload_background(self, data: bytes) -> None:
        suffix = next((s for start, s in PICTURES.items() if data.startswith(start)), None)
        if suffix is None:
            raise ValueError("the picture must be a PNG or JPEG file")
        self._write({"background": {"image": self._keep(data, suffix, lambda _: None)}}, "edit")

    def _keep(self, data: bytes, suffix: str, check: Callable[[Path], None]) -> str:
        name = f"{UPLOADS}/{hashlib.sha256(data).hexdigest()[:16]}{suffix}"
        (self._path.parent / UPLOADS).mkdir(exist_ok=True)
        with atomic(self._path.parent / name) as draft:
            draft.write_bytes(data)
            check(draft)
        return name

    def _write(
        self,
        patch: dict[str, Any],
        change: Literal["edit", "undo"],
        allowed: set[str] | None = None,
    ) -> None:
        layout = self._engine.survey.layout
        if load_site(self._path).layout != layout:
            raise ValueError(f"{self._path.name} was changed by hand; restart the gateway first")
        place = patch.get("site", {})
        # An edit must not change what the coordinates on the operator's map mean.
        if self._engine.survey.frame.geographic and change == "edit" and isinstance(place, dict):
            patch = patch | {"site": {"frame": "geographic"} | place}
        text = patched(self._path, patch)
        edited = parse_site(text, Path(self._path.name)).layout
        if allowed is not None and not allowed.issuperset(edited.paths):
            raise ValueError("an edit cannot name a file; upload it")
        configuration = self._configuration(edited, change)
        # Besides spoiling the field, a fault would keep the gateway from starting again.
        faults = set(self._engine.faults_with(configuration)) - set(self._engine.faults)
        if faults:
            raise ValueError(f"that would break {min(faults)}")
        with atomic(self._path) as draft:
            draft.write_text(text, encoding="utf-8")
        self._submit(configuration)

    def _configuration(self, layout: Layout, change: Literal["load", "edit", "undo"]) -> Configure:
        known = {} if change == "load" else self._engine.state.configuration.files
        add, folder = self._engine.store.add, self._path.parent
        files = {path: known.get(path) or add(folder / path) for path in layout.paths}
        return Configure(self._now(), layout, files, change)
