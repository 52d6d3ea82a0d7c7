"""Checks that hold for every screen and dialog, on a screen of 1024x640 pixels."""

import importlib
import pkgutil
import time
from collections import Counter
from itertools import pairwise

import pytest
from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QAction, QKeySequence, QScreen, QShortcut
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QCheckBox,
    QLabel,
    QMenu,
    QMenuBar,
    QPlainTextEdit,
    QPushButton,
    QWidget,
)

import crawlmon.gui
from crawlmon.gui.dialogs.import_dialog import ImportDialog
from crawlmon.gui.dialogs.retry import RetryDialog
from crawlmon.gui.widgets import BaseDialog
from crawlmon.model import Delivery, JobKind
from crawlmon.model.action import Action, EmbeddingSettings, Endpoint, VectorStoreKind, VectorTarget
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.gui_sites import add_quarantined_run, add_run, add_stored_site
from tests.support.gui_tour import GuiTour
from tests.support.gui_views import index_all_pages

SCREEN_RECT = QRect(0, 0, 1024, 640)
TITLE_BAR_HEIGHT = 30
LONG_MESSAGE = "An error message that is long enough to wrap onto a second line of a dialog. " * 2


def list_children(window, widget_type):
    return [
        child for child in window.findChildren(widget_type) if child.isVisible() and child.window() is window
    ]


def is_tab_stop(widget):
    return bool(widget.focusPolicy() & Qt.FocusPolicy.TabFocus) and not widget.focusProxy()


def get_name(widget):
    return widget.accessibleName() or (widget.text() if isinstance(widget, QAbstractButton) else "")


def iter_control_faults(window):
    for widget in list_children(window, QWidget):
        description = f"{type(widget).__name__} in {type(widget.parent()).__name__}"
        # The arrow keys reach the other buttons of an exclusive group.
        if isinstance(widget, QPushButton | QCheckBox) and not (is_tab_stop(widget) or widget.group()):
            yield f"{description} is not reachable with the Tab key"
        if not is_tab_stop(widget):
            continue
        if not get_name(widget):
            yield f"{description} has no accessible name"
        if (isinstance(widget, QAbstractItemView) and widget.tabKeyNavigation()) or (
            isinstance(widget, QPlainTextEdit) and not (widget.isReadOnly() or widget.tabChangesFocus())
        ):
            yield f"{description} consumes the Tab key"


def is_before(widget, other_widget):
    """Return whether `widget` precedes `other_widget` in reading order, which is by pane and then by row."""
    center = other_widget.mapFromGlobal(widget.mapToGlobal(widget.rect().center()))
    if center.y() < 0:
        return center.x() < other_widget.width()
    return center.y() < other_widget.height() and center.x() < 0


def iter_tab_order_faults(window):
    controls = []
    widget = window
    while (widget := widget.nextInFocusChain()) is not window:
        if widget.window() is window and is_tab_stop(widget) and not widget.visibleRegion().isEmpty():
            controls.append(widget)
    backward_moves = [
        f"{get_name(control)!r} to {get_name(next_control)!r}"
        for control, next_control in pairwise(controls + controls[:1])
        if is_before(next_control, control)
    ]
    if len(backward_moves) > 1:  # One move wraps around.
        yield f"Tab moves back from {', and from '.join(backward_moves)}"


def list_duplicate_keys(key_sequences):
    counts = Counter(key_sequence.toString() for key_sequence in key_sequences if not key_sequence.isEmpty())
    return [key for key, count in counts.items() if count > 1]


def iter_shortcut_faults(window):
    mnemonic_texts = [
        *(button.text() for button in list_children(window, QAbstractButton)),
        *(label.text() for label in list_children(window, QLabel) if label.buddy()),
        *(action.text() for menu_bar in list_children(window, QMenuBar) for action in menu_bar.actions()),
    ]
    window_keys = [QKeySequence.mnemonic(text) for text in mnemonic_texts]
    window_keys += [
        key for action in window.findChildren(QAction) if action.isEnabled() for key in action.shortcuts()
    ]
    keys_by_widget = {window: []}
    for shortcut in window.findChildren(QShortcut):
        if shortcut.isEnabled() and shortcut.parent().isVisible() and shortcut.parent().window() is window:
            if shortcut.context() is Qt.ShortcutContext.WindowShortcut:
                window_keys += shortcut.keys()
            else:
                keys_by_widget.setdefault(shortcut.parent(), []).extend(shortcut.keys())
    for widget_keys in keys_by_widget.values():
        yield from (f"{key} has several actions" for key in list_duplicate_keys(window_keys + widget_keys))
    for menu in window.findChildren(QMenu):
        mnemonics = [QKeySequence.mnemonic(action.text()) for action in menu.actions() if action.isVisible()]
        yield from (f"{key} is repeated in the menu {menu.title()}" for key in list_duplicate_keys(mnemonics))


def iter_size_faults(window):
    max_height = SCREEN_RECT.height() - TITLE_BAR_HEIGHT * isinstance(window, BaseDialog)
    if window.width() > SCREEN_RECT.width() or window.height() > max_height:
        yield f"{window.windowTitle()} does not fit {SCREEN_RECT.width()}x{max_height}"
    if isinstance(window, BaseDialog) and window.geometry().bottom() > SCREEN_RECT.bottom():
        yield f"{window.windowTitle()} extends below the screen"


def list_dialog_types():
    """Return the subclasses of BaseDialog that have no subclass."""
    for module in pkgutil.walk_packages(crawlmon.gui.__path__, "crawlmon.gui."):
        importlib.import_module(module.name)
    dialog_types = [BaseDialog]
    for dialog_type in dialog_types:
        dialog_types += dialog_type.__subclasses__()
    return [dialog_type for dialog_type in dialog_types if not dialog_type.__subclasses__()]


def walk_application(tour, gui, session, connect_provider, tmp_path):
    """Extend this for a view or dialog that no tab, menu action or button ending in "…" opens."""
    window, workspace, store = session.window, session.workspace, session.workspace.store
    central_widget = window.central_widget
    visited_actions = set()

    def visit_menus():
        for menu_action in window.menuBar().actions():
            for action in QMenu.menuInAction(menu_action).actions():
                if action.isEnabled() and action.text().endswith("…") and action not in visited_actions:
                    visited_actions.add(action)
                    tour.visit_dialog(action.text(), action.trigger)

    tour.visit_screen("Welcome")
    provider = connect_provider(FirecrawlSimulator(site=SimulatedSite(8)), "main")
    store.rejected_deliveries.add("main", Delivery({}, b"{}", time.time()), "The signature does not match.")
    site = add_stored_site(workspace, schedule="daily")
    add_run(workspace, site)
    add_run(workspace, site, texts={0: "Revised text."}, statuses={1: 500})
    add_quarantined_run(workspace, site)
    endpoint = Endpoint(provider.api_url)  # No engine runs the action.
    target = VectorTarget(
        store_kind=VectorStoreKind.QDRANT, endpoint=endpoint, embedding=EmbeddingSettings(endpoint, "model")
    )
    store.actions.save(Action(site_id=site.id, target=target))
    documents = [build_document(f"https://a.example.com/{status}", status=status) for status in (200, 404)]
    crawl = add_reconciled_crawl(store, "crawl", documents)
    other_crawls = [
        add_reconciled_crawl(store, kind, [], kind=kind) for kind in (JobKind.AGENT, JobKind.FILE_SET)
    ]
    index_all_pages(store)
    workspace.refresh()
    session.lifecycle.notifier.is_muted = True  # A notification would replace the error.
    workspace.show_error(LONG_MESSAGE)

    central_widget.show_site(site.id)
    tour.visit_screen("Site")
    visit_menus()
    for shown_crawl in (*other_crawls, crawl):
        central_widget.show_crawl(shown_crawl.id)
        tour.visit_screen(shown_crawl.kind.capitalize())
    visit_menus()
    central_widget.sidebar.selectAll()
    tour.visit_screen("Selected crawls")
    central_widget.show_crawl(crawl.id)
    tour.visit_dialog("Details", window.crawl_actions.details_action.trigger)
    tour.visit_dialog("About", window.app_actions.about_action.trigger)
    tour.visit_dialog("Source", lambda: workspace.source_requested.emit("main"))
    tour.visit_dialog("Retry", RetryDialog(workspace, window, crawl, ["https://a.example.com/404"]).open)
    tour.visit_dialog("Import", ImportDialog(workspace, window, tmp_path / "absent.json").open)
    central_widget.search_pages("text")
    tour.visit_screen("Search")
    central_widget.toggle_deliveries(show_rejected=True)
    tour.visit_screen("Deliveries")


@pytest.fixture
def small_screen(monkeypatch, session):
    monkeypatch.setattr(QScreen, "availableGeometry", lambda _: SCREEN_RECT)
    session.window.resize(SCREEN_RECT.size())


def test_screens_have_named_controls_and_unique_shortcuts_and_fit_small_screen(
    gui, session, connect_provider, small_screen, tmp_path
):
    screen_names_by_fault = {}

    def check_screen(name, window):
        for fault in (
            *iter_control_faults(window),
            *iter_tab_order_faults(window),
            *iter_shortcut_faults(window),
            *iter_size_faults(window),
        ):
            screen_names_by_fault.setdefault(fault, name)
        if isinstance(window, BaseDialog):
            window.notice_banner.show_error(LONG_MESSAGE)  # The dialog's later states must fit with it.

    tour = GuiTour(gui, check_screen)
    walk_application(tour, gui, session, connect_provider, tmp_path)
    faults = [f"{name}: {fault}" for fault, name in screen_names_by_fault.items()]
    faults += [
        f"walk_application does not open {dialog_type.__name__}"
        for dialog_type in list_dialog_types()
        if dialog_type not in tour.dialog_types
    ]
    assert not faults, "\n".join(faults)
