"""Every argument of every public function and layer refuses a wrong thing, at once and in few words."""

import pytest
from isolation import linux_only
from wrong_arguments import assert_all_are_refused

pytestmark = linux_only


@pytest.mark.parametrize("seed", range(2))
def test_blockops(seed):
    assert_all_are_refused("blockops", seed, least_calls=160)


def test_the_reference():
    assert_all_are_refused("blockops.reference", 0, least_calls=30)
