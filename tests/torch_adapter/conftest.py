import sys

import pytest


@pytest.fixture(autouse=True)
def stock_pytorch_afterwards():
    yield
    if "blockops.torch" in sys.modules:
        sys.modules["blockops.torch"].disable()
