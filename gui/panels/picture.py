"""The floor plan or chart: loaded, scaled by two clicks, moved, turned and mirrored."""

from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFormLayout

from fieldfix.gui import words
from fieldfix.gui.dialogs import CommandForm, choose_file, read_upload
from fieldfix.gui.map.scene import unit_lengths
from fieldfix.gui.map.site import Picture
from fieldfix.gui.map.tools import rounded
from fieldfix.gui.map.view import MapView
from fieldfix.gui.session import Session
from fieldfix.gui.widgets import Label, Panel, boxed, button, column, number_box, row
from fieldfix.runtime.commands import Edit, UploadBackground
from fieldfix.solvers.arrays import Floats

STEPS = (
    "Load a PNG or JPEG. To scale it, click two points and type the distance between them."
    " To position it, click a point and type where that is."
)


class PicturePlacing(Panel):
    def __init__(self, session: Session, map_view: MapView) -> None:
        super().__init__(session)
        self._canvas, sketch = map_view.canvas, map_view.sketch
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
        session = self.session

        def read() -> tuple[bytes, Picture]:
            data = read_upload(path)
            return data, Picture(data)  # the gateway does not decode it

        def send(loaded: tuple[bytes, Picture]) -> None:
            """A first picture is laid over the view. A later one takes the place of the last."""
            data, picture = loaded
            then = None if session.layout.background else lambda _: self._lay_over_view(picture)
            session.send(UploadBackground(data), then)

        session.tasks.run(read, send)

    def _lay_over_view(self, picture: Picture) -> None:
        view = self._canvas.view()
        size = picture.shape.size().scaled(
            view.rect.size() * 0.8, Qt.AspectRatioMode.KeepAspectRatio
        )
        corner = np.add(view.rect.center().toTuple(), (-size.width() / 2, size.height() / 2))
        self._place(
            corner=rounded(view.points(corner), self.session.setup.geographic),
            width=float(f"{size.width() / view.scale[0]:.3g}"),
        )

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
