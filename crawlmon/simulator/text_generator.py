"""Generates seeded Markdown from a small grammar.

Each rule is expanded for a whole section with `str.split` and `str.join`, so the per-word loop runs in C.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from random import Random

from crawlmon.simulator import vocabulary

_SECTION_BYTES = 24_000  # A page resamples its frequent words at this interval, like a change of topic.
# Each section favors 4 expansions of these rules, so that it compresses like natural text.
_REPEATED_PLACEHOLDERS = ("{sentence}", "{clause}", "{noun}", "{verb}", "{adjective}", "{name}")
_BLOCK_BYTES = 200  # Slightly below the mean block size.
_PLURAL_CORRECTIONS = {
    "rys": "ries",
    "cys": "cies",
    "tys": "ties",
    "xs": "xes",
    "chs": "ches",
    "shs": "shes",
    "sss": "sses",
}


def _build_zipf_table(items: Sequence[str], entry_count: int, flatness: int = 2) -> list[str]:
    """Return `entry_count` entries with item frequencies proportional to 1 / (rank + `flatness`)."""
    scale = entry_count / sum(1 / (rank + flatness) for rank in range(len(items)))
    table: list[str] = []
    for rank, item in enumerate(items):
        table += [item] * (int(scale / (rank + flatness)) + 1)
    return table[:entry_count]


def _sample_table(rng: Random, table: Sequence[str], sample_count: int) -> Iterable[str]:
    """Return `sample_count` random entries of `table`, whose length must be 2**8 or 2**16."""
    indexes = (
        rng.randbytes(sample_count)
        if len(table) == 256
        else memoryview(rng.randbytes(2 * sample_count)).cast("H")
    )
    return map(table.__getitem__, indexes)


@cache
def generate_names() -> list[str]:
    """Return synthetic proper names, which form the long tail of the word distribution."""
    syllables = vocabulary.SYLLABLES.split()
    names = [
        "".join(parts).title() for parts in product(syllables, syllables, vocabulary.NAME_SUFFIXES.split())
    ]
    Random(0).shuffle(names)
    return names


@cache
def _build_rules(kind: str) -> dict[str, list[str]]:
    """Return the expansion table of each placeholder. A rule precedes the rules that it references."""
    objects = ["the {thing}", "your {thing}", "each {noun}", "this {noun}", "every {thing}", "another {noun}"]
    return {
        "{block}": _build_zipf_table(vocabulary.BLOCK_TEMPLATES[kind], 256, 6),
        "{heading}": _build_zipf_table(vocabulary.HEADING_TEMPLATES.splitlines(), 256),
        "{sentence}": _build_zipf_table(vocabulary.SENTENCE_TEMPLATES.splitlines(), 256, 12),
        "{clause}": _build_zipf_table(vocabulary.CLAUSE_TEMPLATES.splitlines(), 256, 6),
        "{object}": _build_zipf_table(objects, 256, 1),
        "{link}": ["[{thing}s]({origin}/{noun}s/{verb}-{noun})"] * 256,
        "{thing}": _build_zipf_table(["{noun}", "{adjective} {noun}", "{noun} {noun}"], 256),
        "{field}": _build_zipf_table(["{noun}_{noun}", "max_{noun}s", "{adjective}_{noun}"], 256),
        "{noun}": _build_zipf_table(vocabulary.NOUNS[kind].split(), 2**16, 6),
        "{verb}": _build_zipf_table(vocabulary.VERBS.split(), 2**16),
        "{adjective}": _build_zipf_table(vocabulary.ADJECTIVES.split(), 2**16),
        "{name}": (
            _build_zipf_table(generate_names()[:3000], 2**16 - len(generate_names())) + generate_names()
        ),
        "{number}": _build_zipf_table([str(number) for number in range(2, 5000)], 2**16),
        "{year}": [str(1995 + number % 32) for number in range(256)],
        "{hex}": [f"{number * 2654435761 % 2**32:08x}" for number in range(2**16)],
    }


def _generate_section(rng: Random, kind: str, origin: str, size_bytes: int) -> str:
    text = "{block}\n\n" * (size_bytes // _BLOCK_BYTES + 1)
    for placeholder, table in _build_rules(kind).items():
        parts = text.split(placeholder)
        if placeholder in _REPEATED_PLACEHOLDERS:
            table = [*_sample_table(rng, table, 4)] * 32 + [*_sample_table(rng, table, 128)]
        interleaved = [""] * (2 * len(parts) - 1)
        interleaved[::2] = parts
        interleaved[1::2] = _sample_table(rng, table, len(parts) - 1)
        text = "".join(interleaved)
    return _correct_plurals(text).replace("{origin}", origin)


def _correct_plurals(text: str) -> str:
    """Correct the plurals that appending "s" misspells, such as "querys"."""
    for misspelled, corrected in _PLURAL_CORRECTIONS.items():
        text = text.replace(misspelled, corrected)
    return text


def _generate_non_english_paragraph(rng: Random, language: str) -> str:
    sentences = (
        generate_non_english_phrase(rng, language, 9) + vocabulary.NON_ENGLISH_LANGUAGES[language][1]
        for _ in range(4)
    )
    return " ".join(sentences) + "\n\n"


def generate_non_english_phrase(rng: Random, language: str, word_count: int) -> str:
    separator, _, words = vocabulary.NON_ENGLISH_LANGUAGES[language]
    return separator.join(rng.choices(words.split(), k=word_count))


def generate_title(rng: Random, kind: str) -> str:
    rules = _build_rules(kind)
    words = {part: rng.choice(rules[f"{{{part}}}"]) for part in ("verb", "adjective", "noun", "name")}
    text = rng.choice(vocabulary.TITLE_TEMPLATES[kind]).format(other=rng.choice(rules["{noun}"]), **words)
    return text[0].upper() + _correct_plurals(text[1:])


def generate_body(seed: str, kind: str, origin: str, size_bytes: int, language: str = "en") -> str:
    """Return at least `size_bytes` of Markdown, ending with the block that reaches that size."""
    rng = Random(seed)
    sections = []
    while size_bytes > 0:
        if language == "en":
            section = _generate_section(rng, kind, origin, min(size_bytes, _SECTION_BYTES))
            if (end := section.find("\n\n", size_bytes)) > 0:
                section = section[: end + 2]
        else:
            section = _generate_non_english_paragraph(rng, language)
        sections.append(section)
        size_bytes -= len(section.encode())
    return "".join(sections)
