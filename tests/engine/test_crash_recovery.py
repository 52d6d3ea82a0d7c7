from random import Random

import pytest

from tests.benchmarks import chaos


@pytest.mark.parametrize("scenario", chaos.SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_kill_causes_no_loss_duplication_or_corruption(data_directory, scenario):
    """The assertions are inside each `scenario`."""
    scenario(data_directory, Random(0))
