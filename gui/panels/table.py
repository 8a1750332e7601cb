"""A sortable table of live rows. The selection stays with its row as the order changes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QTableView

from fieldfix.gui.theme import colors
from fieldfix.gui.widgets import Tone
from fieldfix.gui.words import as_markup, natural

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
Align = Qt.AlignmentFlag
ROOT = QModelIndex()


class Column(NamedTuple):
    title: str
    width: int  # in digits
    text: Callable[[Any], str]
    number: Callable[[Any], float | None] | None = None  # sorts by this; None: by the text
    tip: str = ""
    left: bool = False  # numbers stand on the right unless this is set

    def rank(self, row: Any) -> Any:
        if not self.number:
            return natural(self.text(row))
        value = self.number(row)
        return float("inf") if value is None else value


class Model(QAbstractTableModel):
    def __init__(self, columns: Sequence[Column], tone: Callable[[Any], Tone]) -> None:
        super().__init__()
        self.columns, self._tone = columns, tone
        self.keys: list[Any] = []
        self.rows: Mapping[Any, Any] = {}

    def replace(self, keys: list[Any], rows: Mapping[Any, Any]) -> None:
        """Unlike a reset, this keeps the scroll position."""
        old, new = len(self.keys), len(keys)
        if new > old:
            self.beginInsertRows(ROOT, old, new - 1)
        elif new < old:
            self.beginRemoveRows(ROOT, new, old - 1)
        self.keys, self.rows = keys, rows
        if new > old:
            self.endInsertRows()
        elif new < old:
            self.endRemoveRows()

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.keys)

    def columnCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if not (answer := _ANSWERS.get(role)):
            return None
        return answer(self, self.columns[index.column()], self.rows[self.keys[index.row()]])

    def headerData(self, section: int, side: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if side != Qt.Orientation.Horizontal:
            return None
        column = self.columns[section]
        return {
            Role.DisplayRole.value: column.title + _gap(column),
            Role.ToolTipRole.value: column.tip or None,
            Role.TextAlignmentRole.value: _alignment(column),
        }.get(role)

    def color(self, row: Any) -> QColor | None:
        tone = self._tone(row)
        return None if tone == "ink" else QColor(getattr(colors(), tone))


def _alignment(column: Column) -> int:
    return _RIGHT if column.number and not column.left else _LEFT


def _gap(column: Column) -> str:
    """Keeps a number apart from the text in the next column."""
    return " " if _alignment(column) == _RIGHT else ""


_LEFT = (Align.AlignLeft | Align.AlignVCenter).value
_RIGHT = (Align.AlignRight | Align.AlignVCenter).value
_ANSWERS: dict[int, Callable[[Model, Column, Any], Any]] = {
    Role.DisplayRole.value: lambda _, column, row: column.text(row) + _gap(column),
    Role.ToolTipRole.value: lambda _, column, row: (text := column.text(row)) and as_markup(text),
    Role.ForegroundRole.value: lambda model, _, row: model.color(row),
    Role.TextAlignmentRole.value: lambda _, column, row: _alignment(column),
}


class Table(QTableView):
    picked = Signal(object)  # the key of the row that the user chose
    opened = Signal(object)  # on a double click

    def __init__(
        self,
        columns: Sequence[Column],
        empty: str,
        tone: Callable[[Any], Tone] = lambda _: "ink",
        sort_by: int = 0,
    ) -> None:
        super().__init__()
        self.empty = empty  # said when there are no rows
        self.chosen: Any = None
        self.rows = Model(columns, tone)
        self._updating = False
        self.setModel(self.rows)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setAlternatingRowColors(True)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 7)
        header = self.horizontalHeader()
        header.setStretchLastSection(True)
        header.setHighlightSections(False)
        header.setTextElideMode(Qt.TextElideMode.ElideRight)
        header.setSortIndicatorShown(True)
        header.setSortIndicator(sort_by, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(lambda: self.show_rows(self.rows.rows))
        for section, column in enumerate(columns):
            header.resizeSection(
                section, self.fontMetrics().horizontalAdvance("0") * column.width + 10
            )
        self.selectionModel().selectionChanged.connect(self._pick)
        self.doubleClicked.connect(lambda index: self.opened.emit(self.rows.keys[index.row()]))

    def show_rows(self, rows: Mapping[Any, Any]) -> None:
        """Rows that rank alike keep the order in which they are given."""
        header = self.horizontalHeader()
        column = self.rows.columns[header.sortIndicatorSection()]
        backwards = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        keys = sorted(rows, key=lambda key: column.rank(rows[key]), reverse=backwards)
        self._updating = True
        self.rows.replace(keys, rows)
        self.choose(self.chosen, scroll=False)
        self.viewport().update()

    def choose(self, key: Hashable, scroll: bool = True) -> None:
        self.chosen, self._updating = key, True
        self.setAutoScroll(False)
        if key in self.rows.rows:
            index = self.rows.index(self.rows.keys.index(key), 0)
            self.setCurrentIndex(index)
            self.selectRow(index.row())
            if scroll:
                self.scrollTo(index)
        else:
            self.clearSelection()
        self.setAutoScroll(True)
        self._updating = False

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.rows.keys:
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(colors().muted))
                room = self.viewport().rect().adjusted(16, 0, -16, 0)
                painter.drawText(room, Align.AlignCenter | Qt.TextFlag.TextWordWrap, self.empty)

    def _pick(self) -> None:
        if not self._updating:
            selected = self.selectionModel().selectedRows()
            self.chosen = self.rows.keys[selected[0].row()] if selected else None
            self.picked.emit(self.chosen)
