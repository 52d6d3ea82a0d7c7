"""The preview tab that shows a page's saved screenshots, scaled to the width of the pane."""

from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from crawlmon.documents.media import list_screenshot_urls
from crawlmon.gui.background_query import QueryRunner
from crawlmon.gui.widgets import PlaceholderStack, create_vbox, set_accessible_name
from crawlmon.gui.widgets.timers import create_timer
from crawlmon.gui.workspace import Workspace
from crawlmon.store.index import PageIndex
from crawlmon.store.pages import PageRow

_RELOAD_DELAY_MS = 1000
_MAX_IMAGE_WIDTH = 1600
_MAX_DECODED_BYTES = 256 << 20
_IMAGE_SPACING = 12


class _Screenshots(NamedTuple):
    link_count: int
    images: list[QImage]
    error_message: str
    is_pending: bool


class _ImageColumn(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._images: list[QImage] = []
        # QPainter's bilinear filter makes downscaled text unreadable, so images are scaled in advance.
        self._scaled_images: dict[int, QImage] = {}

    def set_images(self, images: list[QImage]) -> None:
        self._images = images
        self._scaled_images.clear()
        self.updateGeometry()
        self.update()

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        return sum(size.height() + _IMAGE_SPACING for size in self._get_scaled_sizes(width))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            top = 0
            for index, size in enumerate(self._get_scaled_sizes(self.width())):
                if event.rect().intersects(rect := QRect(0, top, size.width(), size.height())):
                    painter.drawImage(rect, self._get_scaled_image(index, size.width()))
                top += size.height() + _IMAGE_SPACING

    def _get_scaled_image(self, index: int, width: int) -> QImage:
        pixel_width = min(round(width * self.devicePixelRatio()), self._images[index].width())
        if index not in self._scaled_images or self._scaled_images[index].width() != pixel_width:
            mode = Qt.TransformationMode.SmoothTransformation
            self._scaled_images[index] = self._images[index].scaledToWidth(pixel_width, mode)
        return self._scaled_images[index]

    def _get_scaled_sizes(self, width: int) -> list[QSize]:
        return [image.size() * min(1.0, width / image.width()) for image in self._images]


class ScreenshotView(QWidget):
    availability_changed = Signal(bool)  # Whether the page has a screenshot link.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._page: PageRow | None = None
        self._query_runner = QueryRunner(workspace, self)
        self._reload_timer = create_timer(self, _RELOAD_DELAY_MS, self._load_screenshots, single_shot=True)
        self.image_column = set_accessible_name(_ImageColumn(), "Screenshot of the page")
        self._scroll_area = QScrollArea()
        self._scroll_area.setWidgetResizable(True)
        self._scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self._scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll_area.setWidget(self.image_column)
        self._stack = PlaceholderStack(self._scroll_area)
        self._query_runner.failed.connect(partial(self._stack.show_message, "Cannot read the screenshot"))
        self.setLayout(create_vbox(self._stack))

    def show_page(self, page: PageRow) -> None:
        """Emit `availability_changed` for `page`. Its images are decoded only if this view is visible."""
        self._page = page
        self._stack.show_message("", "")
        self._load_screenshots()

    def _load_screenshots(self) -> None:
        self._reload_timer.stop()
        if self._page:
            query = partial(_read_screenshots, self._page, decode_images=self.isVisible())
            self._query_runner.submit_query(query, self._show_screenshots)

    def _show_screenshots(self, screenshots: _Screenshots) -> None:
        self.image_column.set_images(screenshots.images)
        if screenshots.images:
            self._stack.show_content()
        elif screenshots.error_message:
            suffix = " The download will be retried." if screenshots.is_pending else ""
            self._stack.show_message("Screenshot unavailable", screenshots.error_message + suffix)
        elif screenshots.is_pending:
            self._stack.show_message("", "The screenshot is not downloaded yet.")
        if screenshots.is_pending and self.isVisible():
            self._reload_timer.start()
        self.availability_changed.emit(screenshots.link_count > 0)


def _read_screenshots(page: PageRow, index: PageIndex, *, decode_images: bool) -> _Screenshots:
    store = index.store
    link_count = len(list_screenshot_urls(store.pages.read_document(page)))
    rows = store.screenshots.list_by_page(page.id)
    error_message = next((row.error_message for row in rows if row.error_message), "")
    images: list[QImage] = []
    for row in rows if decode_images else ():
        if sum(image.sizeInBytes() for image in images) > _MAX_DECODED_BYTES:
            break
        if data := store.screenshots.read_image(row):
            image = QImage.fromData(data)  # Null if it is corrupt, or exceeds Qt's allocation limit.
            if image.width() > _MAX_IMAGE_WIDTH:
                image = image.scaledToWidth(_MAX_IMAGE_WIDTH, Qt.TransformationMode.SmoothTransformation)
            if image.isNull():
                error_message = "The image cannot be decoded. The Screenshots export has the file."
            else:
                images.append(image)
        elif row.extension:
            error_message = "The image is damaged: it does not match its checksum."
    is_pending = len(rows) < link_count or any(row.retry_at is not None for row in rows)
    return _Screenshots(link_count, images, error_message, is_pending)
