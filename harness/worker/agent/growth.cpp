#include "worker/agent/growth.hpp"

#include <algorithm>

#include "core/support/format.hpp"
#include "worker/agent/frees.hpp"
#include "worker/agent/views.hpp"

namespace tensorsan::hunt {
namespace {

constexpr size_t kFewestBlocks = 24;
constexpr size_t kFewestSmallBlocks = 100;
constexpr size_t kFewestBytes = size_t{1} << 20;

struct Shared {
  Site* site;
  size_t size;
  uintptr_t data;
  frees::Interest interest;
  bool is_referenced = false;

  Shared(Site* at, Span block, uintptr_t described)
      : site(at), size(block.size()), data(described), interest(block.begin) {}
};

auto& sites = *new std::map<std::string, Site>;
auto& blocks = *new std::map<uintptr_t, Shared>;
bool knows_references = false;

// A few buffers that are never freed, or a cache of some among many, are not growth.
bool is_growth(const Site& site, size_t count, size_t bytes) {
  return count >= (bytes >= kFewestBytes ? kFewestBlocks : kFewestSmallBlocks) &&
         count * 8 >= site.exchanges;
}

std::string amount(size_t count, size_t bytes) {
  return bytes >= kFewestBytes ? text("{} blocks ({:.1f} MiB)", count, double(bytes) / (1 << 20))
                               : text("{} blocks ({} bytes)", count, bytes);
}

// The program may mean to keep them, so while it runs this is only a note.
void note_growth(Site& site) {
  if (site.live_bytes < kFewestBytes || !is_growth(site, site.live_blocks, site.live_bytes)) return;
  site.noted_blocks = site.live_blocks;
  const std::string line = innermost(site.lines);
  note("memory:" + line, text("grows across exchanges: {} shared at {} were allocated at once",
                              amount(site.live_blocks, site.live_bytes), line));
}

}  // namespace

Site* exchange_at(const Lines& lines) {
  ++counters().exchanges;
  int64_t never = 0;
  counters().first_exchange.compare_exchange_strong(never, nanoseconds());
  const Locked locked;
  Site& site = sites[innermost(lines)];
  if (site.exchanges++ == 0) site.lines = lines;
  return &site;
}

namespace growth {

void on_share(Site* site, Span block, uintptr_t data) {
  const Locked locked;
  if (!blocks.try_emplace(block.begin, site, block, data).second) return;
  ++site->live_blocks;
  site->live_bytes += block.size();
  if (site->live_blocks > site->noted_blocks + site->noted_blocks / 4) note_growth(*site);
}

void on_free(uintptr_t block) {
  const auto found = blocks.find(block);
  if (found == blocks.end()) return;
  --found->second.site->live_blocks;
  found->second.site->live_bytes -= found->second.size;
  blocks.erase(found);
}

bool is_suspected() {
  const Locked locked;
  return std::ranges::any_of(sites, [](const auto& entry) {
    return is_growth(entry.second, entry.second.live_blocks, entry.second.live_bytes);
  });
}

void set_referenced(std::span<const uintptr_t> addresses) {
  const Locked locked;
  for (const uintptr_t address : addresses) {
    const auto after = blocks.upper_bound(address);
    if (after == blocks.begin()) continue;
    auto& [begin, shared] = *std::prev(after);
    if (address - begin <= shared.size) shared.is_referenced = true;
  }
  knows_references = true;
}

void judge() {
  if (!knows_references) return;
  const Locked locked;
  std::map<const Site*, std::pair<size_t, size_t>> leaked;
  for (const auto& [begin, shared] : blocks) {
    // A DLPack struct lives as long as a view that was made from it.
    if (shared.is_referenced || (shared.data != 0 && views::is_viewed(shared.data))) continue;
    ++leaked[shared.site].first;
    leaked[shared.site].second += shared.size;
  }
  for (const auto& [line, site] : sites) {
    const auto [count, bytes] = leaked[&site];
    if (!is_growth(site, count, bytes)) continue;
    fail({Kind::leak,
          {"heap-grows", {}, {}},
          text("memory grows across exchanges: {} were never freed, and nothing refers to them",
               amount(count, bytes)),
          -1,
          {site.as_place("shared")}});
  }
}

}  // namespace growth
}  // namespace tensorsan::hunt
