#include "core/messages/progress.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace tensorsan {

void Progress::set_input(std::string_view listing) {
  input[listing.copy(input.data(), input.size() - 1)] = '\0';
}

Program Progress::with_switches(Program ran) const {
  if (!ran.is_threaded() || ran.schedule.scheduler == Scheduler::free) return ran;
  // More than this would not fit on a line.
  constexpr size_t kMostPerStep = 200;
  ran.schedule = {};
  for (Step& each : ran.steps) each.switches.clear();
  for (int i = 0; i < std::min<int>(switch_count, switches.size()); ++i) {
    if (size_t(switches[i].step) >= ran.steps.size()) continue;
    auto& taken = ran.steps[switches[i].step].switches;
    if (taken.size() < kMostPerStep) taken.push_back(switches[i].change);
  }
  return ran;
}

std::shared_ptr<Progress> map_progress(int descriptor) {
  void* memory =
      ftruncate(descriptor, sizeof(Progress)) != 0
          ? MAP_FAILED
          : mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {static_cast<Progress*>(memory), [](Progress* shared) { munmap(shared, sizeof *shared); }};
}

}  // namespace tensorsan
