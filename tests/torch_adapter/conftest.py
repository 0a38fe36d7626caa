import pytest


@pytest.fixture(autouse=True)
def small_tensors_reach_the_kernels(request, monkeypatch):
    if not request.node.get_closest_marker("real_size_limits"):
        for limit in ("CHANNEL_DROPOUT", "RECORDED_POOLING", "ADAPTIVE_MAXIMUM"):
            monkeypatch.setattr(f"blockops.torch._overrides.LEAST_FOR_{limit}", 1)
