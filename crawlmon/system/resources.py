"""Paths of the icon, the style sheet and the images that the style sheet refers to."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent.parent

# The wheel and the bundle contain crawlmon/resources. An editable install uses the repository's resources/.
RESOURCE_DIRECTORY = _PACKAGE_DIRECTORY / "resources"
if not RESOURCE_DIRECTORY.is_dir():
    RESOURCE_DIRECTORY = _PACKAGE_DIRECTORY.parent / "resources"
ICON_PATH = RESOURCE_DIRECTORY / "icon.svg"
