#include "worker/agent/growth.hpp"

#include <algorithm>

#include "core/support/format.hpp"
#include "worker/agent/blocks.hpp"
#include "worker/agent/frees.hpp"
#include "worker/agent/julia/julia.hpp"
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

auto& sites = *new std::map<std::pair<Lines, std::vector<uintptr_t>>, Site>;
auto& shared_blocks = *new std::map<uintptr_t, Shared>;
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
  if (site.moment.lines.empty() || site.live_bytes < kFewestBytes ||
      !is_growth(site, site.live_blocks, site.live_bytes))
    return;
  site.noted_blocks = site.live_blocks;
  const std::string& line = site.moment.lines.innermost();
  note("memory:" + line, text("grows across exchanges: {} shared at {} were allocated at once",
                              amount(site.live_blocks, site.live_bytes), line));
}

}  // namespace

Site* exchange_at(Moment moment) {
  ++counters().exchanges;
  int64_t never = 0;
  if (counters().first_exchange == never)
    counters().first_exchange.compare_exchange_strong(never, nanoseconds());
  if (!moment.native.empty()) julia::on_exchange();
  const Locked locked;
  Site& site = sites[{Lines{{moment.lines.lines.front()}}, moment.native}];
  if (site.exchanges++ == 0) site.moment = std::move(moment);
  return &site;
}

namespace growth {

void on_share(Site* site, Span block, uintptr_t data) {
  const Locked locked;
  if (!shared_blocks.try_emplace(block.begin, site, block, data).second) return;
  ++site->live_blocks;
  site->live_bytes += block.size();
  if (site->live_blocks > site->noted_blocks + site->noted_blocks / 4) note_growth(*site);
}

void on_free(uintptr_t block) {
  const auto found = shared_blocks.find(block);
  if (found == shared_blocks.end()) return;
  --found->second.site->live_blocks;
  found->second.site->live_bytes -= found->second.size;
  shared_blocks.erase(found);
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
    const auto after = shared_blocks.upper_bound(address);
    if (after == shared_blocks.begin()) continue;
    auto& [begin, shared] = *std::prev(after);
    if (address - begin <= shared.size) shared.is_referenced = true;
  }
  knows_references = true;
}

void judge() {
  // What Julia's wrappers hold is out of sight, and they need not be collected before the end.
  if (!knows_references || julia::is_running()) return;
  struct Leak {
    size_t count = 0;
    size_t bytes = 0;
    Span largest;
  };
  const Locked locked;
  std::map<const Site*, Leak> leaks;
  for (const auto& [begin, shared] : shared_blocks) {
    // A DLPack struct lives as long as a view that was made from it.
    if (shared.is_referenced || (shared.data != 0 && views::is_viewed(shared.data))) continue;
    Leak& leak = leaks[shared.site];
    ++leak.count;
    leak.bytes += shared.size;
    if (shared.size > leak.largest.size()) leak.largest = {begin, begin + shared.size};
  }
  for (const auto& [line, site] : sites) {
    const Leak& leak = leaks[&site];
    if (!is_growth(site, leak.count, leak.bytes)) continue;
    Failure failure = {
        Kind::leak,
        {"heap-grows", {}, {}},
        text("memory grows across exchanges: {} were never freed, and nothing refers to them",
             amount(leak.count, leak.bytes)),
        -1,
        {site.as_place("shared")}};
    const Place made = blocks::making_of(leak.largest.begin).as_place("made");
    if (!made.stack.empty()) failure.places.push_back(made);
    report(failure);
  }
}

}  // namespace growth
}  // namespace tensorsan::hunt
