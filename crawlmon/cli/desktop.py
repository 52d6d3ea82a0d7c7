"""crawlmon desktop."""

import click

from crawlmon.cli.output import print_line
from crawlmon.system.desktop_entries import get_desktop_integration


@click.command("desktop")
@click.option(
    "--launcher/--no-launcher",
    "install_launcher",
    default=None,
    help="Show crawlmon in the applications menu.",
)
@click.option(
    "--at-login/--not-at-login", "enable_autostart", default=None, help="Start crawlmon in the tray at login."
)
def configure_desktop_command(install_launcher: bool | None, enable_autostart: bool | None) -> None:
    """Add crawlmon to the applications menu, or start it at login."""
    desktop = get_desktop_integration()
    if install_launcher is not None:
        desktop.set_launcher_installed(install_launcher)
    if enable_autostart is not None:
        desktop.set_autostart_enabled(enable_autostart)
    print_line(f"crawlmon is {'' if desktop.is_launcher_installed() else 'not '}in the applications menu.")
    print_line(f"It {'starts' if desktop.is_autostart_enabled() else 'does not start'} at login.")
