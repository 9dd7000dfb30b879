import ctypes
import mmap

import numpy


def placed(values, strides=None, bytes_before=0, bytes_after=0, guard="after", read_only=False):
    """The same values with these strides in bytes, flush against an inaccessible page."""
    in_torch = not isinstance(values, numpy.ndarray)
    if 0 in values.shape and in_torch:
        return values
    size = values.element_size() if in_torch else values.itemsize
    strides = strides or numpy.empty(values.shape, f"V{size}").strides
    reaches = [(extent - 1) * stride for extent, stride in zip(values.shape, strides, strict=True)]
    first = bytes_before - sum(reach for reach in reaches if reach < 0)
    length = first + sum(reach for reach in reaches if reach > 0) + size + bytes_after
    first, length = (0, 0) if 0 in values.shape else (first, length)

    page = mmap.PAGESIZE
    room = -(-length // page) * page
    no_reserve = 0x4000
    memory = mmap.mmap(-1, room + 2 * page, flags=mmap.MAP_PRIVATE | no_reserve)
    start = page if guard == "before" else page + room - length
    if room < 1 << 26:
        memory[page : page + room] = b"\x4b" * room
    block = memoryview(memory)[start : start + length]
    if in_torch:
        import torch

        flat = torch.frombuffer(block, dtype=values.dtype)
        array = flat.as_strided(values.shape, [step // size for step in strides], first // size)
        array = array.detach()
    else:
        array = numpy.ndarray(values.shape, values.dtype, memory, start + first, strides)
    # Elements that share their memory are written once.
    once = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in strides)
    array[once] = values[once]

    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    protect(address, page, 0)
    protect(address + page + room, page, 0)
    if read_only:
        protect(address + page, room, mmap.PROT_READ)
        array.flags.writeable = False
    return array
