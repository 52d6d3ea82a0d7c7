"""A command group that imports the module of a command only when that command runs."""

import gc
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click


class LazyGroup(click.Group):
    """`command_paths` maps each command name to the `module:function` in this package that implements it."""

    def __init__(self, *args: Any, command_paths: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._command_paths = command_paths

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._command_paths)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._command_paths:
            return None
        command: click.Command = pkgutil.resolve_name(f"crawlmon.cli.{self._command_paths[cmd_name]}")
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        with exempt_imports_from_gc(ctx):
            return super().resolve_command(ctx, args)


@contextmanager
def exempt_imports_from_gc(ctx: click.Context) -> Iterator[None]:
    """Exempt the block's objects from garbage collection until `ctx` closes. Modules are never garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        ctx.call_on_close(gc.unfreeze)
        if was_enabled:
            gc.enable()
