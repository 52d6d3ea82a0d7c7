import re
from random import Random

import pytest

from crawlmon.documents.wall_patterns import MESSAGE_PATTERNS
from crawlmon.utils.pattern_set import PatternSet
from tests.benchmarks.suspect_pages import HOLDOUT_PATH


def assert_equivalent_to_regex(pattern_set, texts):
    expected_texts = set(filter(re.compile(pattern_set.pattern).search, texts))
    assert expected_texts
    assert pattern_set.find_matching_texts(texts) == expected_texts


@pytest.mark.parametrize(
    "pattern",
    ["abc?|ca*b", "(?:a|bb)c|cc", r"a[|)\]]b|\bc\b", "ab{0,2}c", r"^a.$|b\|c", "(?:a(?:b|c)|c)+?b", "a|"],
)
def test_pattern_set_is_equivalent_to_regex(pattern):
    rng = Random(0)
    texts = ["".join(rng.choices("aabbcc |)]", k=rng.randrange(6))) for _ in range(2000)]
    assert_equivalent_to_regex(PatternSet(pattern), texts)


@pytest.mark.parametrize("reason", MESSAGE_PATTERNS)
def test_message_patterns_are_equivalent_to_regex(reason):
    lines = HOLDOUT_PATH.read_text(encoding="utf-8").lower().splitlines()
    assert_equivalent_to_regex(MESSAGE_PATTERNS[reason], lines)
