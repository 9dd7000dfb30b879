#include "supervisor/processes/growth.hpp"

#include <algorithm>
#include <span>

#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

struct Resource {
  int64_t Usage::* amount;
  int64_t least_rise;  // In each quarter.
  int64_t unit;
  std::string_view name;
};

constexpr Resource kResources[] = {{&Usage::memory, 16 << 20, 1 << 20, "MiB of memory"},
                                   {&Usage::descriptors, 2, 1, "open descriptors"},
                                   {&Usage::threads, 2, 1, "threads"}};
constexpr size_t kParts = 5;  // One to warm up, and four to compare.
constexpr size_t kFewestSamples = 4 * kParts;
constexpr size_t kMostSamples = 1000;

}  // namespace

Usage usage_of(pid_t process) {
  const std::string status = read_file_or_nothing(text("/proc/{}/status", process));
  const auto field = [&](std::string_view name) -> int64_t {
    const size_t at = status.find(name);
    if (at == std::string::npos) return 0;
    const std::string_view rest = trim(std::string_view(status).substr(at + name.size()));
    return parse_number<int64_t>(rest.substr(0, rest.find_first_of(" \n"))).value_or(0);
  };
  Usage usage = {field("RssAnon:") * 1024, 0, field("Threads:")};
  std::error_code gone;
  std::filesystem::directory_iterator entry(text("/proc/{}/fd", process), gone);
  for (; !gone && entry != std::filesystem::directory_iterator(); entry.increment(gone))
    ++usage.descriptors;
  return usage;
}

std::optional<std::string> GrowthWatch::add(const Usage& usage) {
  if (samples_.size() == kMostSamples) {
    size_t position = 0;
    std::erase_if(samples_, [&](const Usage&) { return position++ % 2 == 1; });
  }
  samples_.push_back(usage);
  if (samples_.size() < kFewestSamples) return std::nullopt;
  const size_t length = samples_.size() / kParts;
  for (const Resource& resource : kResources) {
    // Each quarter counts with its lowest sample, since a running program briefly holds more.
    std::array<int64_t, kParts - 1> floors{};
    for (size_t part = 1; part < kParts; ++part) {
      floors[part - 1] = std::ranges::min(std::span(samples_).subspan(part * length, length), {},
                                          resource.amount).*
                         resource.amount;
    }
    const auto is_level = [&](int64_t earlier, int64_t later) {
      return later - earlier < resource.least_rise;
    };
    if (std::ranges::adjacent_find(floors, is_level) != floors.end()) continue;
    samples_.clear();
    return text("grew steadily from {} to {} {}", floors.front() / resource.unit,
                floors.back() / resource.unit, resource.name);
  }
  return std::nullopt;
}

}  // namespace tensorsan
