#include "supervisor/processes/fault_classifier.hpp"

#include <sys/wait.h>
#include <array>
#include <csignal>

#include "core/support/strings.hpp"
#include "supervisor/processes/log_parser.hpp"
#include "supervisor/processes/process.hpp"

namespace tensorsan {
namespace {

constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
constexpr std::array kKillSignals = {SIGKILL, SIGTERM};

}  // namespace

std::optional<Failure> classify_fault(Ended process, std::string_view log, int status) {
  if (auto reported = parse_crash_log(log)) return reported;
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (process == Ended::program) {
    if (!contains(kCrashSignals, signal)) return std::nullopt;
    return Failure{Kind::crash, {"signal", {}, {}}, "the program " + describe_status(status)};
  }
  if (contains(kKillSignals, signal)) return std::nullopt;
  Failure failure = {Kind::crash, {"exit", {}, {}}, "the process " + describe_status(status)};
  failure.log = log;
  return failure;
}

}  // namespace tensorsan
