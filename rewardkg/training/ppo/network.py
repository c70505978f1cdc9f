"""A small tanh network that gives its own gradient.

At this size autograd's bookkeeping costs more than the arithmetic. The tests hold the gradient to autograd's.
Each tensor is [units, batch]: a product with few rows is three times as fast as one with few columns.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from rewardkg.expr.nodes import Array

_HIDDEN = 64
_tanh_backward = torch.ops.aten.tanh_backward.default
_BLAS = ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """One thread is fastest for networks this small, and gives the same sums on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _BLAS.limit(limits=1):
            yield
    finally:
        torch.set_num_threads(threads)


class Network:
    """All parameters are views of one vector, so that clipping and Adam each take one call.

    The vector ends with `extra` parameters that the layers do not use.
    """

    def __init__(self, inputs: int, outputs: int, extra: int = 0) -> None:
        sizes = itertools.pairwise((inputs, _HIDDEN, _HIDDEN, outputs))
        shapes = [*(shape for ins, outs in sizes for shape in ((outs, ins), (outs, 1))), (extra, 1)]
        lengths = list(map(math.prod, shapes))
        self.vector = torch.zeros(sum(lengths), dtype=torch.float32, device="cpu")
        self.gradient = torch.zeros_like(self.vector)
        (*parts, self.extra), (*slopes, self.extra_gradient) = (
            [part.view(shape) for part, shape in zip(whole.split(lengths), shapes, strict=True)]
            for whole in (self.vector, self.gradient)
        )
        self.weights, self.biases = parts[::2], parts[1::2]
        self._weight_gradients, self._bias_gradients = slopes[::2], slopes[1::2]
        self._transposed = [weight.T for weight in self.weights]
        self._in_numpy = [part.numpy().T for part in (*self.weights, *self.biases)]
        self._minus_one = self.vector.new_full((), -1)

    @one_thread()
    def initialise(self, last_gain: float, generator: torch.Generator) -> None:
        for weight, gain in zip(self.weights, (math.sqrt(2), math.sqrt(2), last_gain), strict=True):
            torch.nn.init.orthogonal_(weight, gain, generator)

    def forward(self, features: Tensor) -> list[Tensor]:
        """The input, the two hidden layers and the output."""
        layers = [features]
        for i in (0, 1):
            # tanh(x) = 2 sigmoid(2x) - 1, and on a CPU the sigmoid is three times as fast.
            half = torch.addmm(self.biases[i], self.weights[i], layers[i], beta=2, alpha=2).sigmoid_()
            layers.append(torch.add(self._minus_one, half, alpha=2, out=half))
        return [*layers, torch.addmm(self.biases[2], self.weights[2], layers[2])]

    def __call__(self, features: Array) -> Array:
        """For acting, with the batch first. Between steps of physics the cache is cold, and NumPy has less to load."""
        w0, w1, w2, b0, b1, b2 = self._in_numpy
        return np.asarray(np.tanh(np.tanh(features @ w0 + b0) @ w1 + b1) @ w2 + b2)

    def backward(self, layers: list[Tensor], slope: Tensor) -> None:
        """Write the layers' gradient, given the slope of the loss with respect to the output."""
        for i in (2, 1, 0):
            torch.mm(slope, layers[i].T, out=self._weight_gradients[i])
            torch.sum(slope, 1, keepdim=True, out=self._bias_gradients[i])
            if i:
                slope = _tanh_backward(torch.mm(self._transposed[i], slope), layers[i])
