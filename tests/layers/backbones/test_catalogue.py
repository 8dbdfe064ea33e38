import pytest
import timm
import torch

from qkzoo.layers.backbones import Backbones


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("lcnet050", 1, (3, 28, 28)), "did you mean 'lcnet_050'"),
        (("smallcnn", 1, (3, 28, 28)), "did you mean 'small_cnn'"),
        (("resnet18.a1_in1", 1, (3, 28, 28)), "did you mean 'resnet18.a1_in1k'"),
        (("small_cnn", 1, (3, 28, 28), True), "no pretrained weights"),
        (("lcnet_035", 1, (3, 28, 28), True), "no pretrained weights"),
        (("small_cnn", 0, (3, 28, 28)), "count must be.*got 0"),
        (("small_cnn", 2.5, (3, 28, 28)), "count must be a whole number"),
        (("resnet50", 10**9, (3, 28, 28)), "count must be at most 1,024"),
        (("small_cnn", 1, (3, 10**5, 10**5)), "resize to at most 67,108,864 values"),
        (("small_cnn", 1, (3, 28.5, 28)), r"input_shape is \(3, 28.5, 28\)"),
        (("small_cnn", 1, (64,)), r"input_shape is \(64,\)"),
        (("small_cnn", 1, (1, 3, 3)), r"cannot take images of shape \(1, 3, 3\)"),
        (("test_vit", 1, (1, 8, 8)), r"cannot take images of shape \(1, 8, 8\)"),
    ],
)
def test_bad_arguments_get_one_line(arguments, message):
    with pytest.raises(ValueError, match=message) as error:
        Backbones(*arguments)
    assert "\n" not in str(error.value)


def test_a_failed_download_is_an_error_not_random_weights(monkeypatch):
    def fail(*_, **__):
        raise ConnectionError("no route\nto the hub")

    monkeypatch.setattr(timm.models._builder, "load_pretrained", fail)
    with pytest.raises(OSError, match=r"could not be loaded \(no route\).*pretrained to false"):
        Backbones("lcnet_050", 2, (3, 28, 28), pretrained=True)


def test_every_member_starts_from_the_pretrained_weights(monkeypatch):
    def load(model, *_, **__):
        torch.nn.init.constant_(model.conv_stem.weight, 7)

    monkeypatch.setattr(timm.models._builder, "load_pretrained", load)
    backbones = Backbones("lcnet_050", 2, (3, 28, 28), pretrained=True)
    assert backbones.stacked
    assert all(
        (backbones.state_dict()[f"networks.{i}.conv_stem.weight"] == 7).all() for i in (0, 1)
    )


def test_a_seed_gives_the_weights_of_timm_models_made_in_turn():
    backbones = Backbones("lcnet_050", 2, (3, 28, 28))
    torch.manual_seed(0)
    loop = torch.nn.ModuleList(timm.create_model("lcnet_050", num_classes=0) for _ in range(2))
    expected = {f"networks.{key}": value for key, value in loop.state_dict().items()}
    torch.testing.assert_close(dict(backbones.state_dict()), expected, rtol=0, atol=0)
    assert backbones.num_features == 2 * 1280


def test_a_transformer_is_built_for_the_image_size():
    backbones = Backbones("test_vit", 2, (1, 32, 48))
    assert not backbones.stacked
    assert backbones.state_dict()["networks.1.pos_embed"].shape[1] == 1 + 2 * 3
    assert backbones(torch.rand(3, 2, 1, 32, 48)).shape == (3, backbones.num_features)


def test_patches_that_miss_part_of_the_image_are_pointed_out():
    with pytest.warns(UserWarning, match="16x16 patches.*28x28 image"):
        Backbones("vit_tiny_patch16_224", 1, (3, 28, 28))
