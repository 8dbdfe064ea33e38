"""Every private name of torch's that qkzoo uses, so that a new torch is met in one place.

They are aliases and not wrappers, since some run on every call of a layer.
"""

from collections.abc import Callable
from operator import attrgetter

import torch
from torch import Tensor, _ops
from torch._functorch import pyfunctorch
from torch._subclasses import fake_tensor
from torch.nn.modules import batchnorm
from torch.utils import _python_dispatch, _pytree

# Whether anything is watching or transforming torch's operations.
is_jit_tracing = torch._C._is_tracing
are_transforms_active = torch._C._are_functorch_transforms_active
count_dispatch_modes = torch._C._len_torch_dispatch_stack

# Contexts that hide operations from whatever is.
without_torch_function = torch._C.DisableTorchFunction
without_torch_dispatch = torch._C._DisableTorchDispatch
without_dispatch_modes = _python_dispatch._disable_current_modes
without_transforms = pyfunctorch.temporarily_clear_interpreter_stack

# Whether a tensor is an ordinary one, with numbers of its own.
is_fake = fake_tensor.is_fake
is_transformed = torch._C._functorch.is_functorch_wrapped_tensor
is_batched_gradient = torch._C._functorch.is_legacy_batchedtensor
has_storage = torch._C._has_storage

# For recording a quantum function's arithmetic.
TorchDispatchMode = _python_dispatch.TorchDispatchMode
tree_leaves = _pytree.tree_leaves
tree_map_only = _pytree.tree_map_only
data_getter = vars(torch._C.TensorBase)["data"].__get__  # what a mode sees of ``tensor.data``
view_base: Callable[[Tensor], Tensor | None] = attrgetter("_base")
DISPATCH_MODULES = (_ops.__name__, _pytree.__name__)

BatchNormBase = batchnorm._BatchNorm
assert_on_device = torch._assert_async
lerp_each_ = torch._foreach_lerp_
