from functools import partial

import pytest


@pytest.fixture
def kernel_calls(monkeypatch):
    """Keras's own code would pass a comparison too, so this lists our calls that succeed."""
    from blockops.keras._backend import backend  # Keras may be missing when this file is read

    calls = []

    def counted(function, *args, **kwargs):
        result = function(*args, **kwargs)
        calls.append(function.__name__)
        return result

    for name in ("pool", "attend"):
        monkeypatch.setattr(backend, name, partial(counted, getattr(backend, name)))
    return calls
