import copy
import io
import pickle

import pytest
import torch
from torch import nn

from qkzoo.layers.backbones import Backbones, SmallCNN

SHAPE = (1, 8, 8)


def looped():
    members = [SmallCNN(1), SmallCNN(1)]
    for member in members:
        member.head.append(nn.Softmax(1))  # mixes channels
    return Backbones.from_modules(members, SHAPE)


@pytest.fixture(params=["stacked", "looped"])
def backbones(request, calibrate):
    result = Backbones("small_cnn", 2, SHAPE) if request.param == "stacked" else looped()
    assert result.stacked == (request.param == "stacked")
    images = torch.rand(32, 2, *SHAPE)
    assert calibrate(result, images)(images).std(0).max() > 1e-3
    return result.train()


@pytest.fixture
def images():
    return torch.rand(6, 2, *SHAPE)


def gradients(backbones, images):
    backbones.zero_grad()
    backbones(images).square().sum().backward()
    return [parameter.grad for parameter in backbones.parameters()]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_equal_and_independent(backbones, images, clone):
    expected = backbones.eval()(images)
    twin = clone(backbones)
    assert torch.equal(twin(images), expected)
    twin.load_state_dict({key: 2 * value for key, value in twin.state_dict().items()})
    assert not torch.equal(twin(images), expected)
    assert torch.equal(backbones(images), expected)


@pytest.mark.parametrize("assign", [False, True])
def test_checkpoints_move_between_the_stack_and_the_loop(backbones, images, assign):
    backbones(images)
    file = io.BytesIO()
    torch.save(nn.Sequential(backbones).state_dict(), file)
    for other in (Backbones("small_cnn", 2, SHAPE), looped()):
        state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
        nn.Sequential(other).load_state_dict(state, assign=assign)
        torch.testing.assert_close(*(b.eval().feature_maps(images) for b in (other, backbones)))


@pytest.mark.parametrize("count", [1, 3])
def test_a_checkpoint_of_another_count_is_refused(backbones, count):
    with pytest.raises(RuntimeError, match=r"networks\.[12]\.|size mismatch"):
        backbones.load_state_dict(Backbones("small_cnn", count, SHAPE).state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["lcnet_050", "tf_mobilenetv3_small_minimal_100"])
def test_one_training_sample_uses_running_statistics_on_one_pixel(name, dtype):
    backbones = Backbones(name, 2, (3, 28, 28)).to(dtype)
    assert backbones.stacked == (name == "lcnet_050")
    assert all(
        g.isfinite().all() for g in gradients(backbones, torch.rand(1, 2, 3, 28, 28).to(dtype))
    )
    counts = [int(v) for key, v in backbones.state_dict().items() if key.endswith("tracked")]
    assert (counts[0], counts[-1]) == (1, 0)
    assert all(layer.training for layer in backbones.modules())


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_inference_gives_the_same_features_and_changes_nothing(backbones, images, context):
    state, expected = copy.deepcopy(backbones.state_dict()), backbones.eval()(images)
    with context():
        torch.testing.assert_close(backbones(images), expected)
    torch.testing.assert_close(backbones.state_dict(), state, rtol=0, atol=0)


def test_frozen_parameters_get_no_gradient_and_leave_the_rest_alone(images):
    backbones = Backbones("lcnet_050", 2, SHAPE)
    expected = gradients(backbones, images)
    for parameter in list(backbones.parameters())[::2]:
        parameter.requires_grad_(False)
    actual = gradients(backbones, images)
    assert all(gradient is None for gradient in actual[::2])
    torch.testing.assert_close(actual[1::2], expected[1::2], rtol=0, atol=0)


@pytest.mark.parametrize("threads", [1, 2])
def test_gradients_repeat_exactly_and_suit_fused_adam(backbones, threads):
    torch.set_num_threads(threads)
    images = torch.rand(64, 2, *SHAPE)
    first = gradients(backbones, images)
    torch.testing.assert_close(gradients(backbones, images), first, rtol=0, atol=0)
    assert all(p.is_contiguous() and p.grad.is_contiguous() for p in backbones.parameters())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_stays_close_to_float32(images, dtype):
    backbones = Backbones("small_cnn", 2, SHAPE)
    with torch.autocast("cpu", torch.bfloat16):
        features = backbones(images.to(dtype))
    features.sum().backward()
    torch.testing.assert_close(features.float(), backbones(images), rtol=0, atol=0.05)
    assert all(parameter.grad.dtype == torch.float32 for parameter in backbones.parameters())


def test_ddp_finds_every_parameter_used(images, tmp_path):
    backbones = Backbones("lcnet_050", 2, SHAPE)
    expected = gradients(copy.deepcopy(backbones), images)
    torch.distributed.init_process_group(
        "gloo", (tmp_path / "store").as_uri(), rank=0, world_size=1
    )
    try:
        parallel = nn.parallel.DistributedDataParallel(backbones)
        gradients(parallel, images)
        torch.testing.assert_close(gradients(parallel, images), expected)
    finally:
        torch.distributed.destroy_process_group()


def test_export_has_a_dynamic_batch(backbones, images):
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(backbones.eval(), (images,), dynamic_shapes=shapes).module()
    others = torch.rand(9, 2, *SHAPE)
    torch.testing.assert_close(program(others), backbones(others))


def test_pooling_the_feature_maps_finishes_the_forward_pass(backbones, images):
    maps = backbones.eval().feature_maps(images)
    assert maps.shape == (6, 2, 96, 2, 2)
    features = backbones.pool(maps)
    assert torch.equal(features, backbones(images))
    (gradient,) = torch.autograd.grad(features[:, 0].sum(), maps)
    assert gradient[:, 0].any()
    assert not gradient[:, 1].any()


def test_a_transformer_has_no_feature_maps():
    with pytest.raises(ValueError, match="no feature maps"):
        Backbones("test_vit", 1, (1, 16, 16)).feature_maps(torch.rand(2, 1, 1, 16, 16))


@pytest.mark.parametrize("shape", [(4, 2, 8, 8), (4, 1, 2, 8, 8), (4, 2, 3, 8, 8)])
def test_images_of_the_wrong_shape_are_refused(backbones, shape):
    with pytest.raises(ValueError, match=r"expected images of shape \(B, 2, 1, H, W\)"):
        backbones(torch.rand(shape))


def test_whole_numbered_images_are_refused(backbones, images):
    with pytest.raises(ValueError, match=r"torch\.uint8; pass floats"):
        backbones(images.byte())


def test_function_transforms_take_the_torch_path(backbones, images):
    backbones.eval()
    (expected,) = torch.autograd.grad(backbones(images.requires_grad_()).sum(), images)
    torch.testing.assert_close(torch.func.grad(lambda x: backbones(x).sum())(images), expected)
