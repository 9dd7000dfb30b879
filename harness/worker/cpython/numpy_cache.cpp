#include <array>
#include <cstdlib>

#include "worker/cpython/numpy_cache.hpp"
#include "worker/schedule/points.hpp"

namespace tensorsan {
namespace {

// PyDataMem_Handler and its place in the C API table, both fixed since NumPy 1.22.
constexpr int kDefaultHandlerSlot = 306;
struct Handler {
  std::array<char, 127> name;
  uint8_t version;
  void* context;
  void* (*allocate)(void*, size_t);
  void* (*allocate_zeroed)(void*, size_t, size_t);
  void* (*reallocate)(void*, void*, size_t);
  void (*release)(void*, void*, size_t);
};

}  // namespace

// The default handler is edited in place, because PyDataMem_SetHandler holds for one thread only.
void disable_numpy_cache(const py::Ref& table) {
  if (table.is_none()) return;
  auto* const* api = static_cast<PyObject***>(PyCapsule_GetPointer(table.get(), nullptr));
  auto* handler =
      static_cast<Handler*>(PyCapsule_GetPointer(*api[kDefaultHandlerSlot], "mem_handler"));
  if (handler == nullptr) return PyErr_Clear();
  handler->allocate = [](void*, size_t size) {
    return points::allocation_fails() ? nullptr : std::malloc(size);
  };
  handler->allocate_zeroed = [](void*, size_t count, size_t size) {
    return points::allocation_fails() ? nullptr : std::calloc(count, size);
  };
  handler->release = [](void*, void* block, size_t) {
    points::reach(points::Kind::allocator);
    std::free(block);
  };
}

void disable_numpy_cache() { disable_numpy_cache(py::support("numpy_api")()); }

}  // namespace tensorsan
