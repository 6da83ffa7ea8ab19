"""A tensor of another library, which offers only DLPack's C exchange table."""

import ctypes
from ctypes import POINTER, PYFUNCTYPE, c_char_p, c_int, c_void_p, py_object


def _python_function(name, result, *parameters):
    return PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_get_pointer = _python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_rename = _python_function("PyCapsule_SetName", c_int, py_object, c_char_p)
_new_capsule = _python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_NAME, _USED = b"dlpack_exchange_api", b"used_dltensor_versioned"
_DEVICE_OFFSET = 40


@PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))
def _export(tensor, result):
    capsule = tensor.array.__dlpack__(max_version=(1, 0))
    result[0] = _get_pointer(capsule, b"dltensor_versioned")
    (c_int * 2).from_address(result[0] + _DEVICE_OFFSET)[:] = tensor.device
    return _rename(capsule, _USED)


@PYFUNCTYPE(c_int, c_int, c_int, POINTER(c_void_p))
def _current_stream(_, ordinal, result):
    result[0] = 100 + ordinal
    return 0


# Version 1.2, no older table, no allocator, and neither of the other two conversions.
_TABLE = (c_void_p * 7)(1 | 2 << 32)
_TABLE[3], _TABLE[6] = (ctypes.cast(f, c_void_p) for f in (_export, _current_stream))


class TableTensor:
    """Claims that a NumPy array is on `device`, where GPU N's current stream is 100 + N."""

    __dlpack_c_exchange_api__ = _new_capsule(ctypes.addressof(_TABLE), _NAME, None)

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device
