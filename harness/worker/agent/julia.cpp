#include "worker/agent/julia.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/random.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::hunt {
namespace {

void (*print_stack)() = nullptr;

// Julia can only print its stack, to stderr.
std::string printed_by(void (*print)()) {
  const Descriptor file(int(syscall(SYS_memfd_create, "stack", 0)));
  const Descriptor original(dup(STDERR_FILENO));
  dup2(file.get(), STDERR_FILENO);
  print();
  dup2(original.get(), STDERR_FILENO);
  return read_file_or_nothing(text("/proc/self/fd/{}", file.get()));
}

// Such as "train at /project/loop.jl:12 [inlined]". Julia's own files have relative or stdlib
// paths.
Lines users_lines(const std::string& printed) {
  Lines lines;
  for (const std::string_view line : split(printed, "\n")) {
    const size_t at = line.find(" at /");
    const auto has = [&](std::string_view part) { return line.find(part) != line.npos; };
    if (at == line.npos || !has(".jl:") || has("/stdlib/") || has("/hunt/collector.jl")) continue;
    const std::string_view source = line.substr(at + 4);
    lines.push_back({"", 0, std::string(trim(line.substr(0, at))),
                     std::string(source.substr(0, source.find(" [inlined]")))});
  }
  return lines;
}

void collect_forever(void (*collect)(int is_full)) {
  Random random(plan().seed);
  for (int64_t rest = 0;; ++counters().julia_collections) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(rest) +
                                std::chrono::milliseconds(random.between(1, 20)));
    const int64_t began = nanoseconds();
    collect(int(random.below(2)));
    rest = (nanoseconds() - began) * (plan().is_thorough ? 1 : 3);
  }
}

}  // namespace

bool add_julia_lines(Failure& failure) {
  if (print_stack == nullptr || failure.places.empty()) return false;
  const Lines lines = users_lines(printed_by(print_stack));
  auto& stack = failure.places.back().stack;
  stack.insert(stack.begin(), lines.begin(), lines.end());
  return !lines.empty();
}

// Called by collector.jl. The loop is native, because a thread that sleeps outside Julia does not
// hold up the program's own collections.
extern "C" void tensorsan_hunt_start_collector(void (*collect)(int is_full), void (*print)()) {
  print_stack = print;
  if (plan().includes(Action::julia_collector)) std::thread(collect_forever, collect).detach();
}

}  // namespace tensorsan::hunt
