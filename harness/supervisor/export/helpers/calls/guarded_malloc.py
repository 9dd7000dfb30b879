import contextlib
import ctypes
import os
import subprocess
import sys
import tempfile

import numpy

ALLOCATOR = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

void *__libc_malloc(size_t), *__libc_realloc(void*, size_t), *__libc_memalign(size_t, size_t);
void __libc_free(void*);
int guard_side, fill;  /* 0: off; 1: the guard page lies after each block; 2: before it. */
enum { PAGE = 4096, SLOT = 1 << 24, SLOTS = 20000, SLACK = 0x4b };
static char* arena;
static size_t sizes[SLOTS], used;

static int is_ours(void* block) {
  return arena && (size_t)((char*)block - arena) < (size_t)SLOT * SLOTS;
}

static void* allocate(size_t size, size_t alignment) {
  if (!guard_side || size > SLOT - 2 * PAGE || used + 2 >= SLOTS)
    return __libc_memalign(alignment, size);
  if (!arena)
    arena = mmap(0, (size_t)SLOT * SLOTS, 0, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  size_t slot = __atomic_fetch_add(&used, 1, __ATOMIC_RELAXED);
  size_t room = (size + PAGE - 1) / PAGE * PAGE;
  char* pages = arena + slot * SLOT + PAGE;
  mprotect(pages, room, PROT_READ | PROT_WRITE);
  memset(pages, SLACK, room);
  sizes[slot] = size;
  size_t offset = guard_side == 2 ? 0 : (room - size) / alignment * alignment;
  return memset(pages + offset, fill, size);
}

void* malloc(size_t size) { return allocate(size, 16); }

void* calloc(size_t count, size_t size) {
  void* block = __builtin_mul_overflow(count, size, &size) ? 0 : malloc(size);
  return block ? memset(block, 0, size) : 0;
}

/* Arrays need only the alignment of their elements, which a block that ends at a page has. */
int posix_memalign(void** block, size_t alignment, size_t size) {
  Dl_info caller;
  int is_tensor = guard_side && dladdr(__builtin_return_address(0), &caller) &&
                  strstr(caller.dli_fname, "libc10");
  return (*block = allocate(size, is_tensor ? 1 : alignment)) ? 0 : 12;
}

void free(void* block) {
  if (!is_ours(block)) return __libc_free(block);
  /* This faults if it is freed already. */
  size_t size = sizes[((char*)block - arena) / SLOT];
  if (size) *(volatile char*)block;
  /* Alignment may have left a few bytes before the guard page. */
  for (unsigned char* after = (unsigned char*)block + size; (size_t)after % PAGE; ++after)
    if (*after != SLACK) __builtin_trap();
  mprotect(arena + ((char*)block - arena) / SLOT * SLOT, SLOT, PROT_NONE);
}

void* realloc(void* block, size_t size) {
  if (!is_ours(block)) return block ? __libc_realloc(block, size) : malloc(size);
  size_t old = sizes[((char*)block - arena) / SLOT];
  void* moved = malloc(size);
  if (moved) memcpy(moved, block, old < size ? old : size), free(block);
  return moved;
}

/* NumPy's own allocator keeps freed small blocks and gives them out again. This one does not. */
static void* array_malloc(void* _, size_t size) { return allocate(size, guard_side ? 1 : 16); }
static void* array_calloc(void* _, size_t count, size_t size) {
  void* block = array_malloc(_, count * size);
  return block ? memset(block, 0, count * size) : 0;
}
static void* array_realloc(void* _, void* block, size_t size) { return realloc(block, size); }
static void array_free(void* _, void* block, size_t size) { free(block); }
struct { char name[127], version; void* members[5]; } array_allocator = {
    "guarded", 1, {0, array_malloc, array_calloc, array_realloc, array_free}};
"""

if not hasattr(ctypes.CDLL(None), "guard_side"):
    with tempfile.TemporaryDirectory() as folder:
        library = os.path.join(folder, "guarded_malloc.so")
        compiler = os.environ.get("CC", "cc")
        command = [compiler, "-shared", "-fPIC", "-x", "c", "-", "-o", library]
        subprocess.run(command, input=ALLOCATOR.encode(), check=True)
        os.set_inheritable(descriptor := os.open(library, os.O_RDONLY), True)
    preload = {"LD_PRELOAD": f"/proc/{os.getpid()}/fd/{descriptor}"}
    os.execve(sys.executable, sys.orig_argv, {**os.environ, **preload})


def use_array_allocator():
    """Calls PyDataMem_SetHandler, which is entry 304 of NumPy's C API."""
    python, address, anything = ctypes.pythonapi, ctypes.c_void_p, ctypes.py_object
    core = sys.modules.get("numpy._core._multiarray_umath") or numpy.core._multiarray_umath
    open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(address), anything, address)
    api = open_capsule(("PyCapsule_GetPointer", python))(core._ARRAY_API, None)
    new_capsule = ctypes.PYFUNCTYPE(anything, address, ctypes.c_char_p, address)
    allocator = ctypes.CDLL(None).array_allocator
    handler = new_capsule(("PyCapsule_New", python))(allocator, b"mem_handler", None)
    ctypes.PYFUNCTYPE(anything, anything)(api[304])(handler)


@contextlib.contextmanager
def guarded_malloc(guard="after", fill=0xFF):
    """Each new block touches an inaccessible page, and holds `fill` until it is written."""
    use_array_allocator()
    side = ctypes.c_int.in_dll(ctypes.CDLL(None), "guard_side")
    ctypes.c_int.in_dll(ctypes.CDLL(None), "fill").value = fill
    side.value = 1 if guard == "after" else 2
    try:
        yield
    finally:
        side.value = 0
