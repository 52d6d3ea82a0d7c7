"""An incremental parser for JSON text of any length."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from crawlmon.model import CrawlmonError

MAX_VALUE_CHARACTERS = 128_000_000  # About twice the maximum size of a delivery.

_CHUNK_CHARACTERS = 1 << 20
_NON_WHITESPACE_PATTERN = re.compile(r"[^ \t\r\n\ufeff]")
_PLAIN_KEY_PATTERN = re.compile(r'[ \t\r\n]*"(\w*)":')
# Python's `json` module writes NaN and Infinity, which are not valid JSON. Decode them as None.
_decode_json = json.JSONDecoder(parse_constant=lambda _: None).raw_decode


class JsonStreamReader:
    """Buffers the current value and at most one read beyond it. Errors include the line number."""

    def __init__(
        self,
        file: TextIO,
        chunk_size: int = _CHUNK_CHARACTERS,
        max_value_characters: int = MAX_VALUE_CHARACTERS,
        parent: JsonStreamReader | None = None,
    ) -> None:
        """If `file` holds a value that `parent` has read, errors give the line number of `parent`."""
        self._parent = parent
        self._file = file
        self._chunk_size = chunk_size
        self._max_value_characters = max_value_characters
        self._buffer = ""
        self._offset = 0
        self._discarded_line_count = 0

    def peek_character(self) -> str:
        """Skip whitespace, and return the next character without consuming it. Returns "" at end of file."""
        while not (match := _NON_WHITESPACE_PATTERN.search(self._buffer, self._offset)):
            self._offset = len(self._buffer)
            if not self._fill_buffer():
                return ""
        self._offset = match.start()
        return match[0]

    def read_value(self) -> Any:
        self.peek_character()
        while True:
            try:
                value, end_offset = _decode_json(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                may_be_incomplete = error.msg.startswith("Unterminated") or len(self._buffer) - error.pos < 10
                if not (may_be_incomplete and self._fill_buffer()):
                    raise self._build_syntax_error(error.msg.removesuffix(" at"), error.pos) from None
            except RecursionError, ValueError:
                raise self.build_error("A value is nested too deeply, or a number is too long") from None
            else:
                # A number at the end of the buffer may continue in the next chunk.
                if not (
                    isinstance(value, int | float)
                    and len(self._buffer) - end_offset < 3
                    and self._fill_buffer()
                ):
                    self._offset = end_offset
                    return value

    def iter_array_items(self) -> Iterator[None]:
        """Yield once per item of an array. The caller must read one value after each yield."""
        return self._iter_elements("[", "]")

    def iter_object_keys(self) -> Iterator[str]:
        """Yield the keys of an object. The caller must read one value after each key."""
        for _ in self._iter_elements("{", "}"):
            if match := _PLAIN_KEY_PATTERN.match(self._buffer, self._offset):
                self._offset = match.end()
                yield match[1]
                continue
            if self.peek_character() != '"':
                raise self._build_syntax_error("Expecting a key in double quotes", self._offset)
            key = self.read_value()
            self._consume_character(":")
            yield key

    def build_error(self, message: str, offset: int | None = None) -> CrawlmonError:
        if self._parent:
            return self._parent.build_error(message)
        if offset is None:
            offset = self._offset
        line_number = self._discarded_line_count + self._buffer.count("\n", 0, offset) + 1
        return CrawlmonError(f"{message} (line {line_number:,}).")

    def _iter_elements(self, opening_bracket: str, closing_bracket: str) -> Iterator[None]:
        self._consume_character(opening_bracket)
        if self.peek_character() != closing_bracket:
            yield
            while self.peek_character() != closing_bracket:
                self._consume_character(",")
                yield
        self._consume_character(closing_bracket)

    def _consume_character(self, expected: str) -> None:
        if self.peek_character() != expected:
            raise self._build_syntax_error(f"Expecting {expected!r}", self._offset)
        self._offset += 1

    def _build_syntax_error(self, message: str, offset: int) -> CrawlmonError:
        if offset >= len(self._buffer) or message.startswith("Unterminated"):
            return self.build_error("The JSON ends unexpectedly; the file may be truncated", offset)
        return self.build_error(f"The file is not valid JSON: {message[0].lower()}{message[1:]}", offset)

    def _fill_buffer(self) -> bool:
        """Read more text into the buffer, and return False at end of file.

        The unconsumed text at least doubles, so a value of length n is parsed O(log n) times.
        """
        pending_length = len(self._buffer) - self._offset
        if pending_length > self._max_value_characters:
            raise self.build_error(
                f"A JSON value exceeds the limit of {self._max_value_characters:,} characters"
            )
        if chunk := self._file.read(max(self._chunk_size, pending_length)):
            self._discarded_line_count += self._buffer.count("\n", 0, self._offset)
            self._buffer = self._buffer[self._offset :] + chunk
            self._offset = 0
        return bool(chunk)
