"""Building and running a network for the shapes of its tensors alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# These give a tensor of the shape of their first argument,
KEEP_SHAPE = {
    functional.batch_norm, functional.layer_norm, functional.relu, functional.gelu,
    nn.init.constant_, nn.init.uniform_, nn.init.kaiming_uniform_, Tensor.normal_, Tensor.uniform_,
    Tensor.fill_, Tensor.zero_, Tensor.add_, Tensor.mul_, Tensor.erfinv_, Tensor.clamp_,
}  # fmt: skip
# and so do these, if the second has that shape too.
ELEMENTWISE = {Tensor.add, Tensor.sub, Tensor.mul}


class _SkipValues(TorchFunctionMode):
    """The meta device works such operations out in Python, which would take most of the time."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in KEEP_SHAPE:
            return args[0] if args else kwargs["tensor"]
        if function in ELEMENTWISE and args[0].shape == getattr(args[1], "shape", None):
            return args[0]
        return function(*args, **kwargs or {})


@contextmanager
def shapes_only() -> Iterator[None]:
    """New tensors take no memory, and nothing is computed."""
    with torch.device("meta"), torch.no_grad(), _SkipValues():
        yield
