"""A DLPack consumer renames the capsule to say that it has taken the tensor, reads it, and
never calls the deleter. The capsule dies without releasing anything, so the tensor keeps
a count that nobody owns. The fix calls the deleter.
"""

import ctypes

import torch
from _case import FIXED, run, watch
from torch.utils.dlpack import to_dlpack

USED = b"used_dltensor"
get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
set_name = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)


class Managed(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.POINTER(ctypes.c_float)),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.PYFUNCTYPE(None, ctypes.c_void_p)),
    ]


def first_value(capsule):
    address = get_pointer(capsule, b"dltensor")
    set_name(capsule, USED)  # CULPRIT
    managed = Managed.from_address(address)
    value = managed.data[0]
    if FIXED:
        managed.deleter(address)
    return value


def step():
    assert first_value(to_dlpack(watch(torch.ones(1536, 1024)))) == 1.0


if __name__ == "__main__":
    run(step)
