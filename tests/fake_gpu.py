"""A torch device with real values and CUDA's rules: no `.numpy()`, no mixing with the CPU's tensors, and waits counted.

Importing this registers the device for good, so it is for a process of its own.
"""

import collections
import sys

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("gpu")
GPU = torch.device("gpu:0")
WAITS = collections.Counter()  # by the line of rewardkg that made the host wait; others' are not counted
_aten = torch.ops.aten
_INDEXING = (_aten.index.Tensor, _aten.index_put_.default, _aten.index_put.default, _aten._index_put_impl_.default)


def _wait(kind):
    frame = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("rewardkg."):
            WAITS[f"{kind} at {module}:{frame.f_lineno}"] += 1
        if module.startswith(("rewardkg.", "isaac")):
            return
        frame = frame.f_back


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=GPU, **layout)
        tensor.held = held
        return tensor

    def numpy(self):
        raise TypeError("can't convert gpu:0 device type tensor to numpy. Use Tensor.cpu() first.")

    def tolist(self):
        _wait("tolist")
        return self.held.tolist()

    def untyped_storage(self):
        return self.held.untyped_storage()

    def __repr__(self):
        return f"gpu({self.held!r})"

    def __deepcopy__(self, memo):
        return GpuTensor(self.held.clone())

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), options=None):
        return _run(function, args, options or {})


def _held(value):
    return value.held if isinstance(value, GpuTensor) else value


def _run(function, args, options):
    tensors = [one for one in tree_leaves((args, options)) if isinstance(one, torch.Tensor)]
    device = options.get("device")
    on_gpu = [one for one in tensors if isinstance(one, GpuTensor)]
    to_gpu = device is not None and device.type == "gpu"
    if not on_gpu and not to_gpu:
        return function(*args, **options)
    on_host = [one for one in tensors if not isinstance(one, GpuTensor) and one.ndim]
    to_host = device is not None and not to_gpu
    writes_the_hosts = len(args) > 2 and any(args[2] is one for one in on_host)
    if function in (_aten._to_copy.default, _aten.copy_.default):
        if on_host or not on_gpu or (to_host and not options.get("non_blocking")):
            _wait("copy")
    elif function in _INDEXING and isinstance(args[0], GpuTensor) and not writes_the_hosts:
        if on_host or any(index is not None and index.dtype == torch.bool for index in args[1]):
            _wait("index")
    elif on_host and on_gpu:
        raise RuntimeError(f"Expected all tensors to be on the same device, but found gpu:0 and cpu ({function})")
    if function in (_aten._local_scalar_dense.default, _aten.nonzero.default):
        _wait(function.__name__)

    on_cpu = {} if device is None else {"device": torch.device("cpu")}
    result = function(*tree_map(_held, args), **tree_map(_held, options) | on_cpu)
    given = {id(_held(one)): one for one in tensors}

    def wrapped(value):
        if not isinstance(value, torch.Tensor):
            return value
        if not (function._schema.is_mutable and id(value) in given):
            return GpuTensor(value)
        original = given[id(value)]
        if isinstance(original, GpuTensor) and original.shape != value.shape:  # `out=` has resized it
            with torch._C._DisableTorchDispatch():
                original.data = GpuTensor(value)
        return original

    return result if to_host else tree_map(wrapped, result)


class Event:
    """Work is taken to be done when it is asked about for the third time."""

    def __init__(self, device):
        self._questions = 0

    def record(self):
        pass

    def query(self):
        self._questions += 1
        return self._questions > 2


torch.Event = Event


class FakeGpu(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), options=None):
        return _run(function, args, options or {})


def _empty_strided(size, stride, dtype=None, **_):
    return GpuTensor(torch.empty_strided(size, stride, dtype=dtype, device="cpu"))


def _empty(size, dtype=None, **_):
    return GpuTensor(torch.empty(size, dtype=dtype, device="cpu"))


def _upload(source, target, non_blocking=False):
    _wait("upload")
    _held(target).copy_(_held(source))
    return target


_kernels = torch.library.Library("aten", "IMPL")
for _name, _kernel in {"empty_strided": _empty_strided, "empty.memory_format": _empty, "_copy_from": _upload}.items():
    _kernels.impl(_name, _kernel, "PrivateUse1")
