"""Host arrays that pass for CUDA ones, for an extension that was built on the shim.

With TOKDRAW_REAL_GPU=1 in the environment, `cuda` gives real ones, and there is no shim.
"""

import contextlib
import ctypes
import os
import sys

import pytest
import torch
from tokdraw import _core

REAL_GPU = os.environ.get("TOKDRAW_REAL_GPU") == "1"
shim_only = pytest.mark.skipif(REAL_GPU, reason="it looks into the shim")
gpu_only = pytest.mark.skipif(not REAL_GPU, reason="it needs a GPU and TOKDRAW_REAL_GPU=1")

DLPACK_CUDA = 2
library = ctypes.CDLL(_core.__file__)


class ShimState(ctypes.Structure):
    """shim_state in tests/cuda/shim/shim.h."""

    _fields_ = (
        ("devices", ctypes.c_int),
        ("processors", ctypes.c_int),
        ("flush_to_zero", ctypes.c_bool),
        ("all_is_device", ctypes.c_bool),
        ("capturing", ctypes.c_void_p),
        ("calls_until_failure", ctypes.c_size_t),
        ("allocations", ctypes.c_size_t),
        ("live_allocations", ctypes.c_size_t),
        ("launches", ctypes.c_size_t),
        ("blocks", ctypes.c_size_t),
        ("waits", ctypes.c_size_t),
        ("last_launch_stream", ctypes.c_void_p),
        ("bytes_copied", ctypes.c_size_t),
    )


shim = ShimState() if REAL_GPU else ShimState.in_dll(library, "shim")
shim.all_is_device = True


class Stream:
    def __init__(self):
        handle = ctypes.c_void_p()
        assert library.cudaStreamCreateWithFlags(ctypes.byref(handle), 1) == 0
        self.cuda_stream = handle.value

    def synchronize(self):
        library.cudaStreamSynchronize(ctypes.c_void_p(self.cuda_stream))


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
exported_for = []  # the stream of each export


def export_as_cuda(tensor, stream):
    exported_for.append(stream)
    capsule = torch.utils.dlpack.to_dlpack(tensor)
    after_data = _capsule_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
    ctypes.c_int32.from_address(after_data).value = DLPACK_CUDA
    return capsule


class CudaTensor(torch.Tensor):
    """torch gives this class to every tensor that is made from one."""

    is_cuda, is_cpu = True, False
    copies_to_host = 0

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient")
        return export_as_cuda(self, stream)

    def get_device(self):
        return 0

    def cpu(self):
        CudaTensor.copies_to_host += 1
        return self.as_subclass(torch.Tensor)


def cuda(tensor):
    return tensor.cuda() if REAL_GPU else tensor.as_subclass(CudaTensor)


def cpu_as_device(patch):
    """Has the vLLM adapter take plain CPU tensors for those of CUDA device 0, and use slots.

    torch's work on them is on no stream, so each step runs at once, which counts as no wait.
    """
    from tokdraw import _slots
    from tokdraw.vllm import _device

    stream, step = Stream(), _slots.CudaSlots.step

    def step_at_once(*arguments, **options):
        step(*arguments, **options)
        waits = shim.waits
        stream.synchronize()
        shim.waits = waits

    patch.setattr(_device, "cuda_index", lambda _: 0)
    patch.setattr(_slots, "_on_device", lambda *_: True)
    patch.setattr(_slots.CudaSlots, "_handle", lambda *_: stream.cuda_stream)
    patch.setattr(_slots.CudaSlots, "step", step_at_once)


class _WouldWait(torch.overrides.TorchFunctionMode):
    """Raises where tokdraw's Python asks torch for what, on a GPU, it gives only after a wait."""

    CALLS = (
        *("tolist", "item", "numpy", "cpu", "to", "copy_", "tensor", "as_tensor", "equal"),
        *("nonzero", "argwhere", "masked_select", "unique", "repeat_interleave"),
        *("__bool__", "__int__", "__index__", "__float__", "__array__", "__setitem__"),
    )

    def __torch_function__(self, function, types, arguments=(), options=None):
        waits = function.__name__ in self.CALLS
        if function.__name__ == "__getitem__":
            indices = arguments[1] if isinstance(arguments[1], tuple) else arguments[1:]
            waits = any(
                isinstance(each, list) or getattr(each, "dtype", None) == torch.bool
                for each in indices
            )
        if waits and sys._getframe(1).f_globals["__name__"].startswith("tokdraw."):
            raise RuntimeError(f"{function.__name__} would wait: a synchronizing CUDA operation")
        return function(*arguments, **(options or {}))


@contextlib.contextmanager
def no_waiting():
    """Fails if tokdraw waits for the device, or takes memory from CUDA."""
    if REAL_GPU:
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return
    before = shim.waits, shim.allocations
    with _WouldWait():
        yield
    assert (shim.waits, shim.allocations) == before


class OtherArray:
    """Another library's array, from before DLPack 1.0."""

    def __init__(self, tensor):
        self._tensor, self.shape = tensor, tuple(tensor.shape)

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, stream=None):
        return export_as_cuda(self._tensor, stream)
