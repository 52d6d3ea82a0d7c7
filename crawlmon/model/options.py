"""Declaration and validation of the provider-specific options of a source or a crawl request."""

import json
from collections.abc import Iterator, Mapping
from enum import StrEnum, auto
from functools import cache
from typing import Any, ClassVar

import msgspec
from msgspec import Meta, Struct, inspect

from crawlmon.model.errors import CrawlmonError

_MAX_QUOTED_CHARACTERS = 80


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A provider declares each option once, as a field of a subclass annotated with `declare_option`.

    A field whose type is another subclass is a group, and its options have dotted keys. A rule that involves
    several options belongs in `__post_init__`, which raises CrawlmonError.
    """

    # Dotted keys of the request body that crawlmon sets itself, each with the setting to use instead.
    reserved_keys: ClassVar[Mapping[str, str]] = {}


class OptionKind(StrEnum):
    BOOLEAN = auto()
    INTEGER = auto()
    NUMBER = auto()
    STRING = auto()
    CHOICE = auto()
    STRING_LIST = auto()
    JSON = auto()


class OptionRole(StrEnum):
    HEADERS = auto()  # A `dict[str, str]` of request headers. Its values are secrets, and are never stored.
    ENTIRE_SITE = auto()  # Unless this option is true, a crawl stays under the path of its start URL.
    SUBDOMAINS = auto()  # Unless this option is true, a crawl stays on the host of its start URL.


def declare_option(
    title: str,
    description: str,
    *,
    scope_text: str = "",
    is_common: bool = False,
    is_site_only: bool = False,
    role: OptionRole | None = None,
) -> Meta:
    """Return the annotation of an option.

    Set `scope_text` if, and only if, the option changes which pages are found. It describes a non-default
    value, which replaces `{}`. The form lists `is_common` options first. A batch rejects an option that
    `is_site_only`.
    """
    attributes = {
        "scope_text": scope_text,
        "is_common": is_common,
        "is_site_only": is_site_only,
        "role": role,
    }
    return Meta(title=title, description=description, extra=attributes)


class OptionSpec(Struct, frozen=True, kw_only=True):
    """One declared option. See `declare_option`."""

    key: str
    title: str
    description: str
    kind: OptionKind
    annotation: Any
    default: Any
    type_text: str  # For example, "an integer, at least 0".
    choices: tuple[Any, ...] = ()
    scope_text: str = ""
    is_common: bool = False
    is_site_only: bool = False
    role: OptionRole | None = None

    def parse_text(self, text: str) -> Any:
        """Like `parse_option_value`, but `text` needs no JSON quotes or brackets to match this option."""
        value = parse_option_value(text)
        if self.kind is OptionKind.STRING and not isinstance(value, str | None):
            return text
        if self.kind is OptionKind.STRING_LIST and isinstance(value, str):
            return [value]
        return value

    def validate_value(self, value: object) -> None:
        try:
            msgspec.convert(value, self.annotation)
        except msgspec.ValidationError:
            actual_text = json.dumps(value, ensure_ascii=False, default=str)[:_MAX_QUOTED_CHARACTERS]
            suffix = "" if self.role is OptionRole.HEADERS else f", not {actual_text}"
            raise CrawlmonError(f"The option {self.key} must be {self.type_text}{suffix}.") from None


@cache
def get_option_specs(options_type: type[Options]) -> Mapping[str, OptionSpec]:
    """Return the options of `options_type` by dotted key, in declaration order."""
    return {spec.key: spec for spec in _iter_specs(options_type, "")}


def find_option(options_type: type[Options], role: OptionRole) -> OptionSpec | None:
    return next((spec for spec in get_option_specs(options_type).values() if spec.role is role), None)


def parse_option_value(text: str) -> Any:
    """Return `text` decoded as JSON, or `text` itself if it is not JSON."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError, RecursionError, UnicodeError:
        return text


def parse_option_assignment(options_type: type[Options], assignment: str) -> tuple[str, Any]:
    """Split `KEY=VALUE` into the dotted key and the parsed value."""
    key, separator, text = assignment.partition("=")
    if not separator or not all(map(str.strip, key.split("."))):
        key_text = key.partition(":")[0][:_MAX_QUOTED_CHARACTERS]  # A header's value may follow the colon.
        raise CrawlmonError(f"The option {key_text!r} must have the form KEY=VALUE.")
    spec = get_option_specs(options_type).get(key := key.strip())
    return key, spec.parse_text(text) if spec else parse_option_value(text)


def flatten_options(options_type: type[Options], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` by dotted key, without nulls. Only declared groups are flattened."""
    specs = get_option_specs(options_type)

    def iter_items(group: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in group.items():
            key = prefix + name
            if isinstance(value, dict) and any(spec_key.startswith(f"{key}.") for spec_key in specs):
                yield from iter_items(value, f"{key}.")
            elif value is not None:
                yield key, value

    return dict(iter_items(values, ""))


def nest_options(values: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return a copy of the nested `base` with each dotted key of `values` set, or removed if it is None."""
    result = dict(base or {})
    for key, value in values.items():
        name, _, child_key = key.partition(".")
        if child_key:
            child = result.get(name)
            value = nest_options({child_key: value}, child if isinstance(child, dict) else None) or None
        if value is None:
            result.pop(name, None)
        else:
            result[name] = value
    return result


def add_default_options(options_type: type[Options], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the nested `values` with the declared default of each absent option, unless that is None."""
    defaults = {key: spec.default for key, spec in get_option_specs(options_type).items()}
    return nest_options(defaults | flatten_options(options_type, values))


def parse_options[T: Options](
    options_type: type[T], values: Mapping[str, Any], *, ignore_unknown_keys: bool = False
) -> T:
    """Validate `values` against `options_type`. Raises CrawlmonError."""
    specs = get_option_specs(options_type)
    declared_values = {}
    for key, value in flatten_options(options_type, nest_options(values)).items():
        if key in specs:
            specs[key].validate_value(value)
            declared_values[key] = value
        elif key in options_type.reserved_keys:
            raise CrawlmonError(f"crawlmon sets {key} itself. Use {options_type.reserved_keys[key]} instead.")
        elif child_key := next((spec_key for spec_key in specs if spec_key.startswith(f"{key}.")), None):
            raise CrawlmonError(f"The option {key} must be a JSON object. Its keys include {child_key}.")
        elif not ignore_unknown_keys:
            raise UnknownOptionError(f"Unknown option {key!r}.{_suggest_key(key, specs)}")
    try:
        return msgspec.convert(nest_options(declared_values), options_type)
    except msgspec.ValidationError as error:
        raise CrawlmonError(f"Invalid option: {error}.") from None


class UnknownOptionError(CrawlmonError):
    pass


def _suggest_key(unknown_key: str, specs: Mapping[str, OptionSpec]) -> str:
    import difflib  # Slow to import.

    def normalize_name(key: str) -> str:
        return key.rpartition(".")[2].lower().replace("_", "").replace("-", "")

    unknown_name = normalize_name(unknown_key)[:_MAX_QUOTED_CHARACTERS]
    keys_by_name = {normalize_name(key): key for key in reversed(list(specs))}
    matches = difflib.get_close_matches(unknown_name, keys_by_name, n=1, cutoff=0.65) or [
        name for name in reversed(keys_by_name) if len(unknown_name) > 2 and unknown_name in name
    ]
    return f" Did you mean {keys_by_name[matches[0]]!r}?" if matches else ""


def _iter_specs(options_type: type[Struct], prefix: str) -> Iterator[OptionSpec]:
    for field in msgspec.structs.fields(options_type):
        key = prefix + field.encode_name
        type_info = inspect.type_info(field.type)
        metadata = type_info if isinstance(type_info, inspect.Metadata) else inspect.Metadata(type_info)
        value_type = _unwrap_type(type_info)
        if isinstance(value_type, inspect.StructType):
            yield from _iter_specs(value_type.cls, f"{key}.")
            continue
        schema = metadata.extra_json_schema or {}
        kind, type_text = _describe_type(value_type)
        yield OptionSpec(
            key=key,
            title=schema.get("title", field.name.replace("_", " ").capitalize()),
            description=schema.get("description", ""),
            kind=kind,
            annotation=field.type,
            default=None if field.default is msgspec.NODEFAULT else msgspec.to_builtins(field.default),
            type_text=type_text,
            choices=value_type.values if isinstance(value_type, inspect.LiteralType) else (),
            **(metadata.extra or {}),
        )


def _unwrap_type(type_info: inspect.Type) -> inspect.Type:
    """Remove metadata and `| None` from `type_info`."""
    if isinstance(type_info, inspect.Metadata):
        return _unwrap_type(type_info.type)
    if isinstance(type_info, inspect.UnionType):
        members = tuple(member for member in type_info.types if not isinstance(member, inspect.NoneType))
        return _unwrap_type(members[0]) if len(members) == 1 else inspect.UnionType(members)
    return type_info


def _describe_type(type_info: inspect.Type) -> tuple[OptionKind, str]:
    match type_info:
        case inspect.BoolType():
            return OptionKind.BOOLEAN, "true or false"
        case inspect.IntType():
            return OptionKind.INTEGER, f"an integer{_describe_range(type_info)}"
        case inspect.FloatType():
            return OptionKind.NUMBER, f"a number{_describe_range(type_info)}"
        case inspect.StrType(pattern=str(pattern)):
            return OptionKind.STRING, f"a string that matches {pattern}"
        case inspect.StrType(max_length=int(max_length)):
            return OptionKind.STRING, f"a string of at most {max_length:,} characters"
        case inspect.StrType():
            return OptionKind.STRING, "a string"
        case inspect.LiteralType():
            return OptionKind.CHOICE, f"one of {', '.join(map(str, type_info.values))}"
        case inspect.CollectionType(item_type=inspect.StrType()):
            return OptionKind.STRING_LIST, "a list of strings"
        case inspect.CollectionType():
            limit_text = f" of at most {type_info.max_length} items" if type_info.max_length else ""
            return OptionKind.JSON, f"a JSON array{limit_text}"
        case inspect.DictType(value_type=inspect.StrType()):
            return OptionKind.JSON, "a JSON object of strings"
        case inspect.DictType():
            return OptionKind.JSON, "a JSON object"
        case inspect.UnionType():
            member_texts = (_describe_type(_unwrap_type(member))[1] for member in type_info.types)
            return OptionKind.JSON, ", or ".join(member_texts)
    return OptionKind.JSON, "a JSON value"


def _describe_range(type_info: inspect.IntType | inspect.FloatType) -> str:
    bounds = {"at least": type_info.ge, "above": type_info.gt, "at most": type_info.le, "below": type_info.lt}
    texts = [f"{relation} {bound}" for relation, bound in bounds.items() if bound is not None]
    return f" ({', '.join(texts)})" if texts else ""
