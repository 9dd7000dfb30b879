#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/messages/failure.hpp"
#include "worker/memory/guarded_memory.hpp"

// A heap in which each block has pages of its own, lies flush against an inaccessible page, and is
// inaccessible itself once freed. A stray access faults at the instruction, even in prebuilt code.
// Any thread may call any of this. It survives a fork, and never calls malloc.
namespace tensorsan::guarded_heap {

// Who asked for a block: our own code, an array library for its elements, or any native library.
enum class Origin : uint8_t { caller, numpy_data, torch_data, julia_data, bytes, malloc, cxx_new };

struct Block {
  Span span;
  Origin origin = Origin::caller;
  Guard side = Guard::after;
  bool is_freed = false;
  bool is_read_only = false;
  int tag = 0;         // As given to allocate().
  uintptr_t site = 0;  // The return address of the library's call of its allocator.
  // As heap::set_step() last said. heap::history_of(span.begin) has the stacks, if they are kept.
  int made_step = -1;
  int freed_step = -1;
  uint32_t slot = 0;  // Below kSlots. No other block has it while find() knows this one.
};
inline constexpr uint32_t kSlots = 1'500'000;

// Zeroed memory that costs only the pages that are touched; up to 64 GiB. Null if the heap is full.
// `alignment` is a power of two, at most a page. The bytes that share the block's pages are its
// slack: they hold a pattern, which is checked when it is released.
void* allocate(size_t size, Guard side, size_t alignment = 1, int tag = 0);
// The pages stay inaccessible until many later blocks of their size have been released.
void release(void* block);
bool owns(const void* address);
void set_read_only(void* block, bool is_read_only = true);

// The block that `address` is in or nearest to. Safe in a signal handler.
std::optional<Block> find(uintptr_t address);

struct Misuse {
  Kind kind;
  const char* check;  // Part of finding ids.
  std::array<char, 200> title;
  uintptr_t address;
  Block block;
};
using tensorsan::Access;
// What a fault at `address` means, if it concerns this heap. Safe in a signal handler.
std::optional<Misuse> explain_fault(uintptr_t address, Access access);
// Told of double frees, frees of an address inside a block, and overwritten slack. If the handler
// returns, so does the call that found the misuse. The first handler prints the title and aborts.
void on_misuse(void (*handler)(const Misuse&));
// Lets the program go on after a fault: the page of `address` becomes accessible, and its slot is
// not used again. The page holds zeros if the block was freed, and the slack's pattern otherwise.
bool lift_guard(uintptr_t address);
// The last byte that has been written in the lifted page of a live block.
std::optional<uintptr_t> furthest_write(uintptr_t lifted);
// Checks the slack of one live block, or of all, without waiting for a release.
void check_slack(const void* block);
void check_all_slack();

// Stands in front of malloc, free, operator new and their relatives in the whole process, for good,
// so that any code may free or reallocate a block of this heap. Call it before tested libraries
// are loaded, since one could keep a copy of free's address. False if the program itself defines
// malloc; scopes then do nothing.
bool intercept_allocators();

enum class Coverage { nothing, array_data, every_block };
struct Placement {
  Coverage coverage = Coverage::every_block;
  Guard side = Guard::after;
  uint8_t fill = 0xbe;  // For fresh memory, up to the first 16 MiB of a block.
  // With 1, array data ends at the guard page, which aligns it to its element size. With 64 it has
  // all that NumPy and PyTorch promise. Other blocks always have what their allocator promises.
  size_t array_alignment = 1;
  // Of array data, and as many again of other blocks. Each costs some microseconds, so a call that
  // allocates millions would otherwise seem to hang.
  int most_blocks = 2000;
  // A longer request fails as it would on a full machine, whoever on this thread makes it.
  size_t longest = SIZE_MAX;
};

// While it lives, what libraries allocate on this thread comes from this heap. The C and C++
// runtimes, CPython and tensorsan keep the ordinary one. Scopes nest, and the innermost decides.
class Scope {
 public:
  explicit Scope(const Placement& placement);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  Placement outer_;
};

// What a library asks of its allocator.
struct Request {
  size_t size;
  Origin origin;
  const void* site;
  size_t alignment = 0;  // 0: as malloc promises.
  bool is_zeroed = false;
};
// For code that stands in for an allocator itself. Null if the ordinary heap is to serve it.
void* serve(Request request);

// Decides on threads that are in no scope. Without a chooser those keep the ordinary heap.
void choose_with(Placement (*chooser)(const Request&));
// Told of each block once it is made, and while it can still be read at its release.
void observe(void (*on_made)(const Block&), void (*on_release)(const Block&));
// A freed block stays inaccessible until this many later ones of its size are freed; fewer if it
// is over 256 KiB. It costs no memory but page tables, which a fork copies. At first 16,384.
void set_quarantine(uint32_t blocks);
// How many blocks can be live at once. Before Linux 6.13 each takes two of vm.max_map_count.
uint32_t capacity();

// These count blocks that libraries asked for, on any thread.
struct Statistics {
  int64_t live_blocks = 0;
  int64_t live_bytes = 0;
  uint64_t guarded = 0;
  uint64_t unguarded = 0;  // Left to malloc: over 1 GiB, past `most_blocks`, or the heap was full.
  uint64_t refused = 0;    // Over `longest`.
};
Statistics statistics();

}  // namespace tensorsan::guarded_heap
