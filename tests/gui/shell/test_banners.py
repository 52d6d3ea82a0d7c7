from PySide6.QtCore import QPoint, QRect
from PySide6.QtWidgets import QWidget

from tests.support.crawls import add_reconciled_crawl, build_document


def get_global_rect(widget):
    return QRect(widget.mapToGlobal(QPoint()), widget.size())


def list_covered_widgets(toast):
    return [
        widget
        for widget in toast.window().findChildren(QWidget)
        if widget.isVisible()
        and not (widget.isAncestorOf(toast) or toast.isAncestorOf(widget))
        and not widget.inherits("QSplitterHandle")  # Its grab area overlaps both panes.
        and get_global_rect(widget).intersects(get_global_rect(toast))
    ]


def test_toast_covers_no_other_widget(gui, session, workspace):
    add_reconciled_crawl(workspace.store, "job", [build_document("https://a.example.com/")])
    workspace.refresh()
    toast = session.window.central_widget.toast
    workspace.show_error("A crawl has failed. " * 20)
    gui.wait_until(lambda: toast.isVisible() and not list_covered_widgets(toast))
