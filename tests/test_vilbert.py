"""Regions and ViLBERT, with the real DETR and a small real BERT."""

import numpy as np
import polars as pl
import pytest
import torch
from helpers import read_json
from PIL import Image
from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights, maskrcnn_resnet50_fpn
from transformers import AutoModel, DetrForObjectDetection

from nextitem.base.errors import InputError
from nextitem.base.storage import read_arrays, write_arrays, write_json
from nextitem.data.split import Split
from nextitem.data.vectors import read_vectors
from nextitem.features.bert import Bert
from nextitem.features.detectors import load_detector
from nextitem.features.regions import RegionSettings, read_regions
from nextitem.features.two_streams import CoAttention, Shape, States, stack, through
from nextitem.features.vilbert import VilbertSettings, encode_pairs
from nextitem.models import model_class
from nextitem.models.base import Profile
from nextitem.training.features import RunFeatures
from nextitem.training.loop import Trainer
from nextitem.training.settings import Run, TrainSettings

CPU = torch.device("cpu")


def test_each_picture_has_the_whole_and_five_regions_of_its_own(contents):
    names, regions = read_regions(contents / "regions")
    boxes = regions["boxes"]
    assert regions["features"].shape == (len(names), 6, 2048) == (200, 6, 2048)
    assert (boxes[:, 0] == [0, 0, 1, 1]).all()
    assert ((boxes[..., :2] >= 0) & (boxes[..., :2] < boxes[..., 2:]) & (boxes[..., 2:] <= 1)).all()
    assert len(np.unique(boxes[:, 1], axis=0)) > 150


@pytest.mark.slow
def test_boxes_and_features_are_those_of_the_plain_detr(shop):
    name = RegionSettings().detector
    detector, plain = load_detector(name, 5, 128, CPU, torch.float32), DetrForObjectDetection.from_pretrained(name)
    pixels = detector.pixels(Image.open(shop / "raw" / "images" / "p0.png"))[None].copy()
    rows, scaled = detector(pixels).reshape(6, -1), detector.scaled(pixels)
    with torch.no_grad():
        outputs, maps = plain(scaled), plain.model.backbone.model(scaled)[-1]
    x, y, width, height = outputs.pred_boxes[0, outputs.logits[0].softmax(1)[:, :-1].amax(1).argmax()]
    box = torch.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2]).clamp(0, 1)
    np.testing.assert_allclose(rows[1, :4], box, atol=1e-3)
    np.testing.assert_allclose(rows[0, 6:], maps[0].mean((1, 2)), atol=1e-3)


@pytest.mark.slow
def test_mask_rcnn_runs_from_a_file_of_weights(tmp_path):
    model = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None)  # random, since only the path is tested
    torch.save(
        {name: value * 0.3 if "conv" in name else value for name, value in model.state_dict().items()},
        tmp_path / "w.pth",
    )
    pixels = np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8)
    rows = load_detector(str(tmp_path / "w.pth"), 5, 64, CPU, torch.float32)(pixels).reshape(2, 6, -1)
    assert rows.shape[2] == 6 + 2048
    assert np.isfinite(rows).all()
    assert (rows[:, 1:, 5] >= 1).all()
    torch.save({"other": torch.zeros(1)}, tmp_path / "w.pth")
    with pytest.raises(InputError, match="Mask R-CNN"):
        load_detector(str(tmp_path / "w.pth"), 5, 64, CPU, torch.float32)


@pytest.mark.slow
def test_mask_rcnn_from_a_file_equals_torchvisions_download_of_the_same_weights(tmp_path, monkeypatch):
    state = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).state_dict()
    state["backbone.body.bn1.running_var"].fill_(1e-5)  # as small as the default epsilon
    torch.save(state, tmp_path / "w.pth")
    monkeypatch.setattr(MaskRCNN_ResNet50_FPN_Weights, "get_state_dict", lambda *_, **__: state)
    from_file, downloaded = (
        load_detector(name, 5, 64, CPU, torch.float32).model.backbone.state_dict()
        for name in (str(tmp_path / "w.pth"), "mask-rcnn")
    )
    torch.testing.assert_close(from_file, downloaded)


@torch.no_grad()
@pytest.mark.slow
def test_before_pretraining_the_text_stream_is_the_pretrained_bert():
    name = VilbertSettings().model
    bert = Bert(name, 2, CPU)
    layers = stack(bert.shape(16, 2), 4)
    bert.copy_upper([layer.text for layer in layers[1::2]])
    tokens, is_word = bert.tokens(["a cowboy doll meets a spaceman", "jungle"], 64)
    states = States(bert.lower(tokens, is_word), torch.randn(2, 6, 16), is_word, torch.ones(2, dtype=torch.bool))
    plain = AutoModel.from_pretrained(name)(tokens, attention_mask=is_word).last_hidden_state
    torch.testing.assert_close(through(layers, states).words[is_word], plain[is_word], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(through(layers, states, only_first=True).words, plain[:, :1], atol=1e-4, rtol=1e-4)


def test_in_co_attention_each_stream_asks_and_the_other_answers():
    block = CoAttention(Shape(8, 2, 8, 1e-12, 6, 2))
    for weight in block.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    words, regions, is_word = torch.randn(2, 4, 8), torch.randn(2, 3, 6), torch.arange(4).expand(2, 4) < 3
    after = block(States(words, regions, is_word, torch.tensor([True, False])), slice(None))

    def literal(layer, x, other):
        parts = layer.query(layer.first_norm(x)), layer.key(other), layer.value(other)
        heads = [
            (q @ k.T / 3**0.5).softmax(1) @ v for q, k, v in zip(*(part.chunk(2, 1) for part in parts), strict=True)
        ]
        x = x + layer.merge(torch.cat(heads, 1))
        return x + layer.narrow(torch.nn.functional.gelu(layer.widen(layer.second_norm(x))))

    torch.testing.assert_close(after.words[0], literal(block.text, words[0], regions[0]))
    torch.testing.assert_close(after.regions[0], literal(block.visual, regions[0], words[0, :3]))
    torch.testing.assert_close(after.words[1], words[1])


@pytest.mark.slow
def test_pretraining_learns_a_planted_match_and_items_may_lack_either_side(tmp_path):
    """Synthetic: the features stand for the word."""
    random, words = np.random.default_rng(0), ["cat", "train", "pizza", "ocean", "guitar", "forest"]
    kinds = random.integers(6, size=400)
    titles = [None, *(f"a {words[kind]}" for kind in kinds[1:])]
    pl.DataFrame({"item": map(str, range(400)), "text": titles}).write_parquet(tmp_path / "items.parquet")
    features = random.normal(size=(6, 1, 32))[kinds[:-1]] + random.normal(size=(399, 6, 32))
    arrays = {"features": features.astype(np.float16), "boxes": np.ones((399, 6, 4), np.float32)}
    write_arrays(tmp_path / "regions.safetensors", arrays | {"labels": kinds[:-1, None].repeat(6, 1)})
    write_json(tmp_path / "items.json", [str(n) for n in range(399)])
    encode_pairs(tmp_path, tmp_path, VilbertSettings(visual_dim=32), tmp_path / "out")
    record = read_json(tmp_path / "out" / "matching.json")
    assert (record["pretraining_pairs"], record["held_out_pairs"]) == (359, 39)
    assert record["auc"] > 0.8
    vectors, _ = read_vectors(tmp_path / "out" / "items.parquet")
    assert [(row[:128].any(), row[128:].any()) for row in vectors[[0, 1, -1]]] == [(0, 1), (1, 1), (1, 0)]


@pytest.mark.parametrize("pace", [0.02, 0])
def test_the_recommender_tunes_each_of_the_last_three_layers(contents, pace):
    split = Split.load(contents / "split")
    config, settings = Run("vmkgat", {"tuning_pace": pace}, {}).resolve(Profile.of(split.view("train")))
    inputs = RunFeatures("vmkgat", split, [contents / "graph", contents / "vilbert"], settings).inputs("train")
    trainer = Trainer(model_class("vmkgat"), config, inputs, settings)
    streams = trainer.model.training_network.knowledge.entities.modalities
    tables = streams()
    pretrained, rows = read_vectors(contents / "vilbert" / "items.parquet", inputs.view.item_ids)
    np.testing.assert_allclose(torch.cat(tables, 1), pretrained[rows], atol=0.02)

    list(trainer.epochs(1))
    before = read_arrays(contents / "vilbert" / "layers.safetensors")
    changed = {
        tuple(name.split(".")[:2])
        for name, new in streams.layers.state_dict().items()
        if (new.numpy() != before[name]).any()
    }
    assert changed == {(layer, side) for layer in "012" for side in ("text", "visual") if pace}
    assert [torch.equal(old, new) for old, new in zip(tables, streams(), strict=True)] == [not pace] * 2


def test_text_and_pictures_are_shuffled_together_or_not_at_all(contents):
    with pytest.raises(InputError, match="must name both"):
        RunFeatures("vmkgat", Split.load(contents / "split"), [contents / "vilbert"], TrainSettings(shuffle="text"))


def test_a_model_that_cannot_be_loaded_is_named(shop, tmp_path):
    with pytest.raises(InputError, match=r"nowhere.*vilbert\.model"):
        encode_pairs(shop / "tables", None, VilbertSettings(model=str(tmp_path / "nowhere")), tmp_path / "out")


def test_diverging_pretraining_names_its_setting(contents, tmp_path):
    settings = VilbertSettings(epochs=2, visual_dim=32, learning_rate=1e30)
    with pytest.raises(InputError, match=r"diverged.*vilbert\.learning_rate"):
        encode_pairs(contents / "tables", contents / "regions", settings, tmp_path / "out")
