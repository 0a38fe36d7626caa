"""torch.export and ONNX."""

from pathlib import Path

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional as stock
from torch_support import assert_equal, randn, seeded

import blockops.torch as bt

pytestmark = pytest.mark.filterwarnings("ignore")


def targets(program):
    return [str(node.target) for node in program.graph.nodes if node.op == "call_function"]


def network(library):
    dropouts = library.Dropout(), library.Dropout2d(), library.AlphaDropout(), library.FeatureAlphaDropout()
    pools = library.MaxPool2d(3, 2, 1), library.AvgPool2d(2, 1), library.AdaptiveMaxPool2d(2)
    return nn.Sequential(*dropouts, *pools, library.AdaptiveAvgPool2d(1))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_holds_our_operators(strict):
    x = randn(2, 3, 4, 4)
    program = torch.export.export(nn.Sequential(bt.MaxPool2d(2), bt.Dropout()), (x,), strict=strict)
    assert_equal(seeded(program.module(), x), seeded(bt.functional.dropout, stock.max_pool2d(x, 2)))
    assert {"blockops.max_pool.default", "blockops.dropout.default"} <= set(targets(program))


def test_a_program_exported_by_the_first_release_still_runs():
    program = torch.export.load(Path(__file__).parents[1] / "saved" / "exported_v1.pt2")
    x, ids = torch.arange(2 * 3 * 8 * 8.0).reshape(2, 3, 8, 8).sin(), torch.tensor([4, 1], dtype=torch.int32)
    y, indices = stock.max_pool2d(
        bt.functional.dropout(x, 0.3, seed=5, sample_ids=ids), 3, 2, 1, return_indices=True
    )
    expected = (
        stock.adaptive_max_pool2d(stock.avg_pool2d(y, 2, 1), 2),
        indices,
        seeded(bt.functional.dropout2d, y),
    )
    torch.testing.assert_close(seeded(program.module(), x, ids), expected)


@pytest.mark.slow
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_enable_changes_no_exported_graph(training, mode):
    def graphs():
        with mode():
            batch = ({0: torch.export.Dim("batch")},)
            program = torch.export.export(
                network(nn).train(training), (randn(2, 3, 9, 9),), dynamic_shapes=batch
            )
            return targets(program), targets(program.run_decompositions())

    expected = graphs()
    with bt.enable():
        assert graphs() == expected


def through_onnx(model, x, path, dynamo=True):
    """The operators of the exported model, and what ONNX Runtime makes of them."""
    import onnx
    import onnxruntime

    torch.onnx.export(model.eval(), (x,), path, input_names=["x"], dynamo=dynamo, verbose=False)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    return [(node.domain, node.op_type) for node in onnx.load(path).graph.node], torch.from_numpy(y)


@pytest.mark.slow
@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(("library", "is_enabled"), [(nn, True), (bt, False), (bt, True)])
def test_onnx_gets_stocks_graph_and_values(library, is_enabled, dynamo, tmp_path):
    def exported(library):
        model = network(library)
        del model[-2]  # ONNX has no adaptive maximum
        return through_onnx(model, x, tmp_path / "model.onnx", dynamo), model(x)

    x = randn(2, 3, 9, 9)
    (expected_operators, _), expected = exported(nn)
    with bt.enable() if is_enabled else bt.disable():
        (operators, y), _ = exported(library)
    assert operators == expected_operators
    torch.testing.assert_close(y, expected)


@pytest.mark.slow
def test_uneven_padding_exports_to_standard_onnx(tmp_path):
    model = nn.Sequential(
        bt.MaxPool2d(3, 2, "same"), bt.AvgPool2d(2, 1, ((1, 0), 1), count_include_pad=False)
    )
    x = randn(2, 3, 8, 9)
    operators, y = through_onnx(model, x, tmp_path / "model.onnx")
    assert {domain for domain, _ in operators} == {""}
    torch.testing.assert_close(y, model(x))


@pytest.mark.slow
def test_attention_exports_to_standard_onnx(tmp_path):
    class Attention(nn.Module):
        def forward(self, x):
            return bt.functional.scaled_dot_product_attention(
                x, x, x, None, 0.1 * self.training, True, seed=1
            )

    x = randn(2, 3, 8, 4)
    operators, y = through_onnx(Attention(), x, tmp_path / "model.onnx")
    assert {domain for domain, _ in operators} == {""}
    torch.testing.assert_close(y, stock.scaled_dot_product_attention(x, x, x, is_causal=True))
