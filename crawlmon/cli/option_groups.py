"""Options that several commands share, and receive as one struct."""

import functools
from collections.abc import Callable
from typing import Any

from msgspec import Struct

type _Command = Callable[..., None]
type _CommandDecorator = Callable[[_Command], _Command]


def create_option_group(
    parameter_name: str, values_type: type[Struct], *options: _CommandDecorator
) -> _CommandDecorator:
    """Return a decorator that adds `options`, one for each field of `values_type`, to a command.

    The command receives their values as the argument `parameter_name`.
    """

    def add_options(command: _Command) -> _Command:
        @functools.wraps(command)
        def run_command(*context: object, **arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in values_type.__struct_fields__}
            command(*context, **arguments, **{parameter_name: values_type(**values)})

        for option in reversed(options):
            option(run_command)
        return run_command

    return add_options
