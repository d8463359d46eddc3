from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.models.vision_transformer import VisionTransformer

from edgefas.backends.session import Session
from edgefas.exporting.linears import _round_weights
from edgefas.exporting.quantise import quantise
from edgefas.graphs.derive import derive
from edgefas.graphs.networks import BACKBONE_OUTPUTS, Network
from edgefas.graphs.transformer import is_transformer
from edgefas.training.export import trace

SIZE = 32


class Tiny(torch.nn.Module):
    """Like DINOv2, it has registers, LayerScale and a few very large outlier channels."""

    def __init__(self, size=SIZE, **options):
        super().__init__()
        torch.manual_seed(0)
        self.body = VisionTransformer(
            size, 8, num_classes=0, embed_dim=48, depth=2, num_heads=3, reg_tokens=2, **options
        )
        self.project, self.head = torch.nn.Linear(96, 16), torch.nn.Linear(16, 4)
        with torch.no_grad():
            for block in self.body.blocks:
                for layer in (block.attn.qkv, block.attn.proj, block.mlp.fc1, block.mlp.fc2):
                    layer.weight.normal_(std=0.15)
                    layer.bias.normal_(std=0.1)
                for norm, layer in ((block.norm1, block.attn.qkv), (block.norm2, block.mlp.fc1)):
                    norm.weight[:2] *= 100
                    layer.weight[:, :2] /= 100

    def forward(self, image):
        tokens = self.body.forward_features(image)
        features = self.project(torch.cat([tokens[:, 0], tokens[:, 3:].mean(1)], 1))
        return features, self.head(features)

    def on_pixels(self, pixels):
        with torch.no_grad():
            image = (torch.tensor(pixels.copy()).permute(0, 3, 1, 2).float() - 128) / 64
            return [output.numpy() for output in self(image)]


@pytest.fixture(scope="module")
def pictures(portrait):
    corners = np.random.default_rng(0).integers(0, 380, (160, 2))
    return np.array([portrait[y::4, x::4][:SIZE, :SIZE] for y, x in corners])


def stored(network, pictures):
    model = quantise(trace(network, SIZE, BACKBONE_OUTPUTS), np.split(pictures[32:], 4))
    return model.SerializeToString()


@pytest.fixture(scope="module")
def network():
    return Tiny(init_values=0.7)


@pytest.fixture(scope="module")
def graph(network, pictures):
    return stored(network, pictures)


def relative_error(ours, theirs):
    return np.sqrt(np.square(ours - theirs).mean() / theirs.var(0).mean())


def test_the_stored_graph_is_standard_onnx_with_float_heads(graph):
    model = onnx.load_from_string(graph)
    onnx.checker.check_model(model, full_check=True)
    assert is_transformer(model.graph) and {node.domain for node in model.graph.node} == {""}
    matrices = Counter(t.data_type for t in model.graph.initializer if len(t.dims) == 2)
    assert matrices == {onnx.TensorProto.INT8: 8, onnx.TensorProto.FLOAT: 2}


@pytest.mark.parametrize(
    ("variant", "limit"), [("int8", 0.04), ("int8-arm", 0.04), ("fp16", 0.02), ("fp32", 0.02)]
)
def test_every_variant_follows_torch(network, graph, pictures, variant, limit):
    outputs = Session(Network(graph), variant, 1)(pictures[:32])
    for ours, theirs in zip(outputs, network.on_pixels(pictures[:32]), strict=True):
        assert relative_error(ours, theirs) < limit


def test_the_cpu_variant_is_fused(graph):
    counts = Counter(node.op_type for node in derive(graph, "int8").graph.node)
    fused = ("MatMulIntegerToFloat", "MultiHeadAttention", "Gelu", "MatMul", "Softmax", "Erf")
    assert [counts[name] for name in fused] == [8, 2, 2, 0, 0, 0]


def test_a_result_does_not_depend_on_the_rest_of_the_batch(graph, pictures):
    session, batch = Session(Network(graph), "int8", 1), pictures[:3].copy()
    batch[1], batch[2, ::2] = 255, 0
    np.testing.assert_allclose(session(batch)[0][:1], session(batch[:1])[0], atol=1e-6)


@pytest.mark.parametrize("variant", ["int8", "int8-arm", "fp32"])
def test_mirroring_averages_the_head(graph, pictures, variant):
    plain, both = (Session(Network(graph, mirror=mirror), variant, 1) for mirror in (False, True))
    pixels = pictures[:3]
    (features, head), (_, mirrored) = plain(pixels), plain(pixels[:, :, ::-1].copy())
    np.testing.assert_allclose(both(pixels)[0], features, atol=1e-5)
    np.testing.assert_allclose(both(pixels)[1], (head + mirrored) / 2, atol=1e-5)


def test_a_stored_graph_can_be_quantised_again(network, graph, pictures):
    again = quantise(derive(graph, "fp32"), [pictures[32:]]).SerializeToString()
    features, _ = Session(Network(again), "int8", 1)(pictures[:32])
    assert relative_error(features, network.on_pixels(pictures[:32])[0]) < 0.05
    counts = [Counter(n.op_type for n in derive(g, "int8").graph.node) for g in (graph, again)]
    assert counts[0] == counts[1]


def test_dull_calibration_pictures_do_not_spoil_other_scenes(network, pictures):
    dull = pictures[32:] // 16 + np.uint8(120)
    graph = quantise(trace(network, SIZE, BACKBONE_OUTPUTS), [dull]).SerializeToString()
    features, _ = Session(Network(graph), "int8", 1)(pictures[:32])
    assert relative_error(features, network.on_pixels(pictures[:32])[0]) < 0.06


def test_another_kind_of_attention_keeps_its_meaning(pictures):
    network = Tiny(qk_norm=True)
    features, _ = Session(Network(stored(network, pictures)), "int8", 1)(pictures[:32])
    assert relative_error(features, network.on_pixels(pictures[:32])[0]) < 0.06


@given(st.integers(0, 999), st.integers(1, 60))
def test_no_pair_of_products_can_overflow_16_bits(seed, pairs):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(-1, 1, (2 * pairs, 9)).astype(np.float32) + np.float32(seed % 3)
    inputs = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 2 * pairs))
    levels, steps = _round_weights(weights, inputs.T @ inputs)
    by_pair = levels.astype(int).reshape(pairs, 2, 9)
    for sign in (1, -1):
        assert 255 * (sign * by_pair).clip(0).sum(1).max() <= 32767
    assert np.abs(levels * steps - weights).mean() < 2 * steps.mean()


def test_only_a_session_uses_the_newer_attention_operator(graph, pictures):
    network, feed = Network(graph), {"pixels": pictures[:32]}
    newer = onnx.load_from_string(network.graph("int8", has_attention=True))
    onnx.checker.check_model(newer)
    assert Counter(node.op_type for node in newer.graph.node)["Attention"] == 2
    portable = onnxruntime.InferenceSession(network.graph("int8")).run(["features"], feed)[0]
    # A last bit can move an INT8 level, so most pictures agree closely and a few less so.
    assert np.median(np.abs(Session(network, "int8", 1)(pictures[:32])[0] - portable)) < 1e-5
