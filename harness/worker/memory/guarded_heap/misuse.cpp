// Puts a misuse of the guarded heap into words, with no allocation.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "core/support/files.hpp"
#include "worker/memory/guarded_heap/blocks.hpp"

namespace tensorsan::guarded_heap {
namespace {

void (*handle)(const Misuse&) = [](const Misuse& misuse) {
  write_all(STDERR_FILENO, misuse.title.data());
  std::abort();
};

using Phrase = std::array<char, 80>;

// As in "a NumPy array of 40 bytes".
Phrase name_of(const Block& block) {
  constexpr std::array kOrigins = {"an array",        "a NumPy array",   "a PyTorch tensor",
                                   "a Julia array",   "a Python object", "a heap block",
                                   "a C++ heap block"};
  Phrase name{};
  std::snprintf(name.data(), name.size(), "%s of %zu byte%s", kOrigins[int(block.origin)],
                block.span.size(), block.span.size() == 1 ? "" : "s");
  return name;
}

// As in "the first byte after" or "24 bytes past the end of".
Phrase position_of(uintptr_t address, const Block& block) {
  const bool is_before = address < block.span.begin;
  const size_t distance = is_before ? block.span.begin - address : address - block.span.end;
  Phrase position{};
  if (distance <= 1) {
    std::snprintf(position.data(), position.size(), "%s",
                  is_before       ? "the byte before"
                  : distance == 0 ? "the first byte after"
                                  : "1 byte past the end of");
  } else {
    std::snprintf(position.data(), position.size(), "%zu bytes %s", distance,
                  is_before ? "before the start of" : "past the end of");
  }
  return position;
}

template <typename... Words>
Misuse misuse(Kind kind, const char* check, const Block& block, uintptr_t address, Words... words) {
  Misuse found = {kind, check, {}, address, block};
  size_t length = 0;
  for (const char* word : std::initializer_list<const char*>{words...}) {
    if (length >= found.title.size()) break;
    length += std::snprintf(&found.title[length], found.title.size() - length, "%s%s",
                            length == 0 ? "" : " ", word);
  }
  return found;
}

Misuse after_free(const Block& block, uintptr_t address, Access access) {
  const bool is_write = access == Access::write;
  return misuse(Kind::use_after_free, is_write ? "write-after-free" : "read-after-free", block,
                address, is_write ? "wrote to" : "read", name_of(block).data(),
                "after it was freed");
}

}  // namespace

Misuse out_of_bounds(const Block& block, uintptr_t address, Access access) {
  const bool is_write = access == Access::write;
  return misuse(Kind::out_of_bounds, is_write ? "write-out-of-bounds" : "read-out-of-bounds", block,
                address, is_write ? "wrote" : "read", position_of(address, block).data(),
                name_of(block).data());
}

std::optional<Misuse> explain_fault(uintptr_t address, Access access) {
  const auto block = find(address);
  if (!block) return std::nullopt;
  // A vector load may begin a little outside the block that it is meant for.
  constexpr size_t kWidestAccess = 64;
  const bool is_near =
      address + kWidestAccess >= block->span.begin && address < block->span.end + kWidestAccess;
  if (block->is_freed && is_near) {
    return after_free(*block, address, access);
  }
  if (!block->span.contains({address, address + 1})) return out_of_bounds(*block, address, access);
  if (!block->is_read_only) return std::nullopt;
  return misuse(Kind::protocol, "wrote-read-only", *block, address, "wrote to",
                name_of(*block).data(), "that is read-only");
}

void on_misuse(void (*handler)(const Misuse&)) { handle = handler; }

void report_overwritten_slack(const Block& block, uintptr_t address) {
  handle(out_of_bounds(block, address < block.span.begin ? address : address + 1, Access::write));
}

void report_write_after_free(const Block& block, uintptr_t address) {
  handle(after_free(block, address, Access::write));
}

void report_bad_free(const Block& block, uintptr_t address) {
  if (block.span.begin == address) {
    handle(misuse(Kind::double_free, "freed-twice", block, address, "freed", name_of(block).data(),
                  "twice"));
  } else if (block.span.begin == 0) {
    handle(misuse(Kind::double_free, "invalid-free", block, address,
                  "freed an address that was never allocated"));
  } else {
    handle(misuse(Kind::double_free, "invalid-free", block, address,
                  "freed an address that is not the start of", name_of(block).data()));
  }
}

}  // namespace tensorsan::guarded_heap
