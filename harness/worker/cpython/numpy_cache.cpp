#include <array>
#include <cstdlib>

#include "worker/cpython/numpy_cache.hpp"
#include "worker/memory/guarded_heap.hpp"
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

ServeData serve_data = nullptr;

void* allocate_data(size_t size, bool is_zeroed, const void* site) {
  if (points::allocation_fails()) return nullptr;
  void* guarded = serve_data({size, guarded_heap::Origin::numpy_data, site, 0, is_zeroed});
  if (guarded != nullptr) return guarded;
  void* block = is_zeroed ? std::calloc(1, size) : std::malloc(size);
  // This prevents a tail call, after which malloc's hook would take NumPy for its caller, and the
  // array for an ordinary heap block.
  asm volatile("" : : "r"(block));
  return block;
}

}  // namespace

// The default handler is edited in place, because PyDataMem_SetHandler holds for one thread only.
void disable_numpy_cache(const py::Ref& table, ServeData serve) {
  serve_data = serve;
  if (table.is_none()) return;
  auto* const* api = static_cast<PyObject***>(PyCapsule_GetPointer(table.get(), nullptr));
  auto* handler =
      static_cast<Handler*>(PyCapsule_GetPointer(*api[kDefaultHandlerSlot], "mem_handler"));
  if (handler == nullptr) return PyErr_Clear();
  handler->allocate = [](void*, size_t size) {
    return allocate_data(size, false, __builtin_return_address(0));
  };
  handler->allocate_zeroed = [](void*, size_t count, size_t size) {
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total)) total = SIZE_MAX;
    return allocate_data(total, true, __builtin_return_address(0));
  };
  handler->release = [](void*, void* block, size_t) {
    points::reach(points::Kind::allocator);
    std::free(block);
  };
}

void disable_numpy_cache() { disable_numpy_cache(py::support("numpy_api")(), guarded_heap::serve); }

}  // namespace tensorsan
