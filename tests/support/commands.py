import shlex

from click.testing import CliRunner

from crawlmon.cli import main


def run_command(command_line, **options):
    """Run `command_line`, which omits the leading "crawlmon", in this process."""
    return CliRunner().invoke(main, shlex.split(command_line), catch_exceptions=False, **options)
