"""The floor plan or chart: loaded, scaled by two clicks, moved, turned and mirrored."""

from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtWidgets import QCheckBox, QFormLayout

from fieldfix.gui import words
from fieldfix.gui.dialogs import CommandForm, choose_file
from fieldfix.gui.map.scene import unit_lengths
from fieldfix.gui.map.site import Picture
from fieldfix.gui.map.tools import Sketch, rounded
from fieldfix.gui.session import Session
from fieldfix.gui.widgets import Label, Panel, boxed, button, column, number_box, row
from fieldfix.runtime.commands import Edit, UploadBackground
from fieldfix.runtime.link.wire import MAX_UPLOAD
from fieldfix.solvers.arrays import Floats

STEPS = (
    "Load a PNG or JPEG. To scale it, click two points and type the distance between them."
    " To position it, click a point and type where that is."
)


def read_upload(path: Path) -> bytes:
    if path.stat().st_size > MAX_UPLOAD:
        raise ValueError(f"{path} is over the link's limit of {MAX_UPLOAD >> 20} MiB")
    return path.read_bytes()


class PicturePlacing(Panel):
    def __init__(self, session: Session, sketch: Sketch) -> None:
        super().__init__(session)
        self.load = button("Load…", "Send a picture to the gateway", self._choose)
        self.remove = button("Remove", "", lambda: session.edit({"background": None}))
        self.scale = button(
            "Scale…",
            "Set the picture's size from a known distance",
            lambda: sketch.ask("Click two points whose distance you know.", 2, self._ask_distance),
        )
        self.position = button(
            "Position…",
            "Move the picture so that a point lands on known coordinates",
            lambda: sketch.ask("Click a point whose position you know.", 1, self._ask_position),
        )
        self.rotation = number_box(-360, 360, 1, "°")
        self.rotation.setToolTip("Anticlockwise, about the picture's lower left corner")
        self.rotation.setKeyboardTracking(False)  # one edit, not one for each digit
        self.rotation.valueChanged.connect(lambda degrees: self._place(rotation=degrees))
        self.flip = QCheckBox("Mirror left to right")
        self.flip.clicked.connect(lambda on: self._place(flip=on))
        form = QFormLayout()
        form.addRow("Rotation", self.rotation)
        form.addRow("", self.flip)
        self._placing = boxed(column(row(self.scale, self.position, self.remove), form, margin=0))
        self.setLayout(column(Label(STEPS, "muted", wrap=True), self.load, self._placing, None))

    def refresh(self) -> None:
        background, allowed = self.session.layout.background, not self.session.read_only
        self.load.setEnabled(allowed)
        self._placing.setEnabled(allowed and background is not None)
        if background:
            self.flip.setChecked(background.flip)
            if not self.rotation.hasFocus():
                self.rotation.blockSignals(True)
                self.rotation.setValue(background.rotation)
                self.rotation.blockSignals(False)

    def upload(self, path: Path) -> None:
        def read() -> UploadBackground:
            Picture(data := read_upload(path))  # the gateway does not decode it
            return UploadBackground(data)

        self.session.tasks.run(read, self.session.send)

    def _choose(self) -> None:
        choose_file(self, "Floor plan or chart", "Pictures (*.png *.jpg *.jpeg)", self.upload)

    def _place(self, **placing: Any) -> None:
        self.session.edit({"background": placing})

    def _ask_distance(self, ends: Floats) -> None:
        background, geographic = self.session.layout.background, self.session.setup.geographic
        shown = float(np.hypot(*(ends[1] - ends[0]) * unit_lengths(ends[:, 1].mean(), geographic)))
        if not (background and shown):
            return
        distance = number_box(0.001, 4e7, 3, " m")
        distance.setValue(shown)
        distance.selectAll()

        def edit() -> Edit:
            """The first point stays where it is."""
            factor = distance.value() / shown
            corner = rounded(ends[0] + (background.corner - ends[0]) * factor, geographic)
            width = float(f"{background.width * factor:.7g}")
            return Edit({"background": {"corner": corner, "width": width}})

        CommandForm(self, self.session, "Scale the picture", {"Distance": distance}, edit)

    def _ask_position(self, clicked: Floats) -> None:
        background, geographic = self.session.layout.background, self.session.setup.geographic
        if not background:
            return
        x, y = (number_box(-1e9, 1e9, 8 if geographic else 3) for _ in range(2))

        def edit() -> Edit:
            corner = background.corner - clicked[0] + (x.value(), y.value())
            return Edit({"background": {"corner": rounded(corner, geographic)}})

        fields = dict(zip(words.axis_titles(geographic), (x, y), strict=True))
        CommandForm(self, self.session, "Where is that point?", fields, edit)
