"""Self-survey: nodes that were placed by their own ranges become anchors."""

import msgspec
import numpy as np
from PySide6.QtWidgets import QCheckBox, QWidget

from fieldfix.gui.dialogs import Checklist, CommandForm
from fieldfix.gui.map.canvas import Canvas
from fieldfix.gui.map.network import Network
from fieldfix.gui.map.scene import Scene
from fieldfix.gui.map.tools import rounded
from fieldfix.gui.session import Session
from fieldfix.gui.widgets import boxed, row
from fieldfix.runtime.commands import Edit


def ask_survey(parent: QWidget, session: Session) -> None:
    nodes = {
        name: node
        for name, node in session.snapshot.nodes.items()
        if node.position and node.status == "fixed" and name not in session.layout.anchors
    }
    snapshot = msgspec.structs.replace(session.snapshot, nodes=nodes)  # as it is now
    preview = Network({"Links", "Names"})
    scene = preview.scene = Scene(snapshot, session.setup.geographic)
    canvas = Canvas([preview.draw, preview.labels.draw])
    canvas.setMinimumSize(420, 300)
    canvas.label_site(scene.geographic)
    names = Checklist(nodes)
    names.setFixedWidth(150)
    mirror = QCheckBox("Mirror (ranges cannot tell left from right)")
    mirror.setEnabled(not session.setup.anchored)

    def flip() -> None:
        scene.points[:, 0] *= -1
        canvas.follow(preview.points, least=1e-5)
        canvas.fit()
        canvas.redraw()

    def edit() -> Edit:
        if not (chosen := names.checked()):
            raise ValueError("no node is ticked")
        points = scene.points[[scene.index[name] for name in chosen], : session.setup.dim]
        if np.isnan(points).any():
            raise ValueError("the height of a ticked node is not known")
        positions = rounded(points, scene.geographic)
        return Edit({"anchors": dict(zip(chosen, positions, strict=True))})

    mirror.toggled.connect(flip)
    canvas.follow(preview.points, least=1e-5)
    note = "Tick the nodes that will not move. They become anchors where they are shown."
    fields = {"_map": boxed(row(canvas, names)), "_mirror": mirror}
    CommandForm(parent, session, "Self-survey", fields, edit, note)
