"""The networks of published systems."""

from collections import OrderedDict

from torch import nn

from splitsense.errors import InputError
from splitsense.models import Shape


def radar_cnn(shape: Shape, outputs: int) -> nn.Sequential:
    """The network of Liu et al., arXiv:2201.08512, with its split points as the layers `A` and `B`.

    Its parameter counts fix these layers; ReLU and max pooling are assumed. Pooling before the ReLU gives
    the same function and gradients for a quarter of the work.
    """
    if len(shape) != 3 or min(shape[1:]) < 16:
        raise InputError(f"radar-cnn needs pictures of at least 16×16, not {shape}. See data.picture_size.")
    height, width = (((side - 4) // 2 - 4) // 2 for side in shape[1:])
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(shape[0], 6, 5),
            pool1=nn.MaxPool2d(2),
            relu1=nn.ReLU(),
            conv2=nn.Conv2d(6, 16, 5),
            pool2=nn.MaxPool2d(2),
            relu2=nn.ReLU(),
            A=nn.Flatten(),
            dense1=nn.Linear(16 * height * width, 120),
            relu3=nn.ReLU(),
            dense2=nn.Linear(120, 60),
            B=nn.ReLU(),
            dense3=nn.Linear(60, outputs),
        )
    )
