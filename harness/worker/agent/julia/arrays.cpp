// Gives arrays of numbers their elements from the guarded heap. Julia keeps a small array in its
// pools, next to other objects, where a write past it shows much later or never.
//
// Such an array is made as `unsafe_wrap(...; own = true)` makes one, so the collector frees it.
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <type_traits>

#include "worker/agent/julia/runtime.hpp"
#include "worker/memory/guarded_heap.hpp"

namespace tensorsan::hunt::julia {
namespace {

// The start of jl_datatype_t, and of the jl_svec_t that holds its parameters.
struct Type {
  const void* name;
  const Type* super;
  struct {
    size_t count;
    const Type* values[2];
  }* parameters;
};

struct Number {
  const char* type_name;
  size_t size;
  bool is_integer;
  const Type* const* type = nullptr;
};
// Not bytes, whose arrays may become strings.
std::array<Number, 9> numbers = {{{"jl_float64_type", 8, false},
                                  {"jl_float32_type", 4, false},
                                  {"jl_float16_type", 2, false},
                                  {"jl_int64_type", 8, true},
                                  {"jl_int32_type", 4, true},
                                  {"jl_int16_type", 2, true},
                                  {"jl_uint64_type", 8, true},
                                  {"jl_uint32_type", 4, true},
                                  {"jl_uint16_type", 2, true}}};
const char* (*name_of_type)(const Type*) = nullptr;

// Julia's compiler is in its system image, and works with a great many vectors of integers.
bool is_in_system_image(const void* site) {
  constexpr size_t kKnownSites = 1024;
  static std::array<std::atomic<uintptr_t>, kKnownSites> known;  // A site, and then the answer.
  auto& entry = known[uintptr_t(site) % kKnownSites];
  uintptr_t answer = entry.load(std::memory_order_relaxed);
  if (answer >> 1 != uintptr_t(site)) {
    Dl_info origin{};
    const bool is_in =
        dladdr(site, &origin) != 0 && std::string_view(origin.dli_fname).ends_with("/sys.so");
    entry = answer = uintptr_t(site) << 1 | uintptr_t(is_in);
  }
  return (answer & 1) != 0;
}

// 0 for elements that are left to Julia.
size_t size_of(const Type* element, const void* site) {
  for (const Number& number : numbers) {
    if (*number.type == element)
      return number.is_integer && is_in_system_image(site) ? 0 : number.size;
  }
  const char* name = name_of_type(element);
  const bool is_complex =
      name != nullptr && std::strcmp(name, "Complex") == 0 && element->parameters->count == 1;
  return is_complex ? 2 * size_of(element->parameters->values[0], site) : 0;
}

// Null if Julia is to allocate them itself.
void* guarded_elements(size_t element_size, std::span<const size_t> lengths, const void* site) {
  size_t bytes = element_size;
  for (const size_t length : lengths) {
    if (__builtin_mul_overflow(bytes, length, &bytes)) return nullptr;
  }
  if (bytes == 0 || is_precompiling()) return nullptr;
  constexpr size_t kLongestPooled = 2048;
  const size_t promised = bytes <= kLongestPooled ? 16 : 64;
  return guarded_heap::serve({bytes, guarded_heap::Origin::julia_data, site,
                              plan().guards->is_flush ? element_size : promised});
}

// Julia 1.10, where an Array holds its elements itself.
namespace arrays {

constexpr size_t kMostAxes = 8;
void* (*make_vector)(const Type*, size_t) = nullptr;
void* (*make_matrix)(const Type*, size_t, size_t) = nullptr;
void* (*make_cube)(const Type*, size_t, size_t, size_t) = nullptr;
void* (*make_any)(const Type*, const size_t*) = nullptr;
void* (*wrap)(const Type*, void* data, const size_t* tuple, int is_owned) = nullptr;
const Type* (*tuple_type)(const Type* const*, size_t) = nullptr;

void* guarded(const Type* type, std::span<const size_t> lengths, const void* site) {
  if (lengths.empty() || lengths.size() > kMostAxes) return nullptr;
  void* data = guarded_elements(size_of(type->parameters->values[0], site), lengths, site);
  if (data == nullptr) return nullptr;
  // A tuple of the lengths, behind the word that gives its type. The collector never sees it.
  std::array<const Type*, kMostAxes> integers{};
  static const auto* const integer = find<const Type*>("jl_int64_type");
  integers.fill(*integer);
  std::array<size_t, 1 + kMostAxes> tuple = {
      uintptr_t(tuple_type(integers.data(), lengths.size()))};
  std::ranges::copy(lengths, &tuple[1]);
  void* array = wrap(type, data, &tuple[1], 1);
  // Julia has marked it as shared, which would forbid resizing it.
  constexpr size_t kFlagsOffset = 16;
  constexpr uint16_t kIsShared = 1 << 14;
  *reinterpret_cast<uint16_t*>(static_cast<char*>(array) + kFlagsOffset) &= ~kIsShared;
  return array;
}

template <auto& kOriginal, typename... Lengths>
void* on_array(const Type* type, Lengths... lengths) {
  void* array = guarded(type, std::array{lengths...}, __builtin_return_address(0));
  return array != nullptr ? array : kOriginal(type, lengths...);
}

void* on_any_array(const Type* type, const size_t* lengths) {
  const size_t rank = *reinterpret_cast<const size_t*>(type->parameters->values[1]);
  void* array = guarded(type, {lengths, rank}, __builtin_return_address(0));
  return array != nullptr ? array : make_any(type, lengths);
}

void start() {
  wrap = find<std::remove_pointer_t<decltype(wrap)>>("jl_ptr_to_array");
  tuple_type = find<std::remove_pointer_t<decltype(tuple_type)>>("jl_apply_tuple_type_v");
  stand_in("ijl_alloc_array_1d", on_array<make_vector, size_t>, make_vector);
  stand_in("ijl_alloc_array_2d", on_array<make_matrix, size_t, size_t>, make_matrix);
  stand_in("ijl_alloc_array_3d", on_array<make_cube, size_t, size_t, size_t>, make_cube);
  stand_in("ijl_new_array", on_any_array, make_any);
}

}  // namespace arrays

// Later versions, where they are in a Memory.
namespace memories {

void* (*make)(const Type*, size_t count) = nullptr;
void* (*make_unchecked)(void* thread, size_t bytes, const Type*) = nullptr;
void* (*wrap)(const Type*, void* data, size_t count, int is_owned) = nullptr;

void* guarded(const Type* type, size_t element_size, size_t count, const void* site) {
  void* data = guarded_elements(element_size, {&count, 1}, site);
  return data == nullptr ? nullptr : wrap(type, data, count, 1);
}

void* on_memory(const Type* type, size_t count) {
  const void* site = __builtin_return_address(0);
  void* memory = guarded(type, size_of(type->parameters->values[1], site), count, site);
  return memory != nullptr ? memory : make(type, count);
}

void* on_unchecked_memory(void* thread, size_t bytes, const Type* type) {
  const void* site = __builtin_return_address(0);
  const size_t size = size_of(type->parameters->values[1], site);
  void* memory = size == 0 ? nullptr : guarded(type, size, bytes / size, site);
  return memory != nullptr ? memory : make_unchecked(thread, bytes, type);
}

void start() {
  wrap = find<std::remove_pointer_t<decltype(wrap)>>("jl_ptr_to_genericmemory");
  stand_in("jl_alloc_genericmemory", on_memory, make);
  stand_in("jl_alloc_genericmemory_unchecked", on_unchecked_memory, make_unchecked);
}

}  // namespace memories
}  // namespace

void guard_arrays(int minor_version) {
  for (Number& number : numbers) number.type = find<const Type*>(number.type_name);
  name_of_type = find<const char*(const Type*)>("jl_typename_str");
  minor_version == 10 ? arrays::start() : memories::start();
}

}  // namespace tensorsan::hunt::julia
