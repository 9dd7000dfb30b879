#include "worker/agent/faults.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "worker/agent/exports.hpp"
#include "worker/agent/frees.hpp"
#include "worker/agent/views.hpp"
#include "worker/memory/sanitizer.hpp"

namespace tensorsan::hunt {
namespace {

using Disposition = struct sigaction;
constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
constexpr uintptr_t kNullPage = 4096;

struct Fault {
  int signal = 0;
  int code = 0;
  uintptr_t address = 0;
  uintptr_t instruction = 0;
};

std::array<Disposition, NSIG> programs_own;
// The child of a vfork shares our memory, and must not change our table.
pid_t owner = 0;
// A handler that gives up raises its signal again, and that loses the address.
[[gnu::tls_model("initial-exec")]] thread_local Fault passed_on;

int install(int signal, const Disposition* action, Disposition* previous) {
  static std::atomic<void*> next;
  return reinterpret_cast<decltype(&sigaction)>(next_function(next, "sigaction"))(signal, action,
                                                                                  previous);
}

bool is_ours(int signal) { return contains(kFaults, signal) && getpid() == owner; }

Place this_place(const std::string& what) {
  std::array<char, 16> thread{};
  prctl(PR_GET_NAME, thread.data());
  const bool is_main = syscall(SYS_gettid) == getpid();
  return Moment::now().as_place(is_main ? what : text("{} on a thread `{}`", what, thread.data()));
}

[[noreturn]] void fail_with(Kind kind, const char* check, std::string title,
                            std::vector<Place> places) {
  Failure failure = {kind, {check, {}, {}}, std::move(title), -1, std::move(places)};
  exports::add_release_to(failure);
  fail(failure);
}

[[noreturn]] void fail_at(const Fault& fault) {
  const auto crash = [](const char* check, const char* title) {
    fail_with(Kind::crash, check, title, {this_place("crashed")});
  };
  if (fault.signal == SIGABRT) crash("abort", "the process aborted");
  if (fault.signal == SIGFPE) crash("arithmetic", "an integer division trapped");
  if (fault.signal == SIGILL) crash("trap", "an instruction trapped");
  if (frees::is_trap(fault.address)) views::fail_at_trap(fault.address, this_place("used"));
  if (frees::is_poison_pointer(fault.address)) {
    fail_with(Kind::use_after_free, "freed-pointer",
              "a pointer was read from freed memory and followed",
              {frees::moment_of(fault.address).as_place("freed"), this_place("used")});
  }
  if (interpreter().runs_without_lock(fault.instruction)) {
    fail_here(Kind::wrong_thread, "without-gil", "Python was entered without the GIL, and crashed");
  }
  // The kernel gives no address for a misaligned or non-canonical access.
  if (fault.address < kNullPage && fault.code > 0 && fault.code != SI_KERNEL) {
    crash("null-dereference", "the process crashed on a null pointer");
  }
  fail_with(Kind::crash, "segfault", "the process crashed with a segmentation fault",
            {this_place("crashed")});
}

#if defined(__aarch64__)
auto& instruction_in(ucontext_t& context) { return context.uc_mcontext.pc; }
void undo_call(ucontext_t& context) { instruction_in(context) = context.uc_mcontext.regs[30] - 1; }
#else
auto& instruction_in(ucontext_t& context) { return context.uc_mcontext.gregs[REG_RIP]; }
void undo_call(ucontext_t& context) {
  greg_t& stack = context.uc_mcontext.gregs[REG_RSP];
  instruction_in(context) = *reinterpret_cast<const greg_t*>(stack) - 1;
  stack += sizeof(greg_t);
}
#endif

void on_signal(int signal, siginfo_t* info, void* opaque) {
  auto& context = *static_cast<ucontext_t*>(opaque);
  const bool was_sent = info->si_code <= 0;
  Fault fault = {signal, info->si_code, was_sent ? 0 : uintptr_t(info->si_addr),
                 uintptr_t(instruction_in(context))};
  const Disposition own = programs_own[signal];
  const bool is_planted = frees::is_trap(fault.address) || frees::is_poison_pointer(fault.address);
  if (own.sa_handler != SIG_DFL && !is_planted) {
    if (!was_sent) passed_on = fault;
    if ((own.sa_flags & SA_RESETHAND) != 0) programs_own[signal] = {};
    return (own.sa_flags & SA_SIGINFO) != 0 ? own.sa_sigaction(signal, info, opaque)
                                            : own.sa_handler(signal);
  }
  if (was_sent && info->si_pid != getpid()) {
    const Disposition fatal = {};
    install(signal, &fatal, nullptr);
    raise(signal);
    return;
  }
  // The unwinder cannot start from an address that holds no code.
  if (signal == SIGSEGV && !was_sent && fault.address == fault.instruction) undo_call(context);
  // So that a second fault, while the details are gathered, still ends the report.
  sigset_t faults;
  sigemptyset(&faults);
  for (const int each : kFaults) sigaddset(&faults, each);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
  fail_at(was_sent && passed_on.signal == signal ? passed_on : fault);
}

int stand_before(int signal, const Disposition& own) {
  programs_own[signal] = own;
  if (own.sa_handler == SIG_IGN) return install(signal, &own, nullptr);
  Disposition ours = own;
  ours.sa_sigaction = on_signal;
  ours.sa_flags = (own.sa_flags | SA_SIGINFO | SA_ONSTACK) & int(~SA_RESETHAND);
  return install(signal, &ours, nullptr);
}

// The hunt reads the sanitizer's own words from its log.
void on_sanitizer_report() {
  std::vector<Place> places = {this_place("used")};
  if (const uintptr_t address = sanitizer::reported_address();
      address != 0 && frees::is_freed(address)) {
    places.insert(places.begin(), frees::moment_of(address).as_place("freed"));
  }
  fail_with(Kind::crash, "sanitizer", "", places);
}

}  // namespace

void catch_faults() {
  // A stack overflow needs another stack to be reported on.
  static std::array<char, size_t{1} << 18> spare_stack;
  const stack_t stack = {spare_stack.data(), 0, spare_stack.size()};
  sigaltstack(&stack, nullptr);
  for (const int signal : kFaults) {
    Disposition own = {};
    install(signal, nullptr, &own);
    stand_before(signal, own);
  }
  owner = getpid();
  pthread_atfork(nullptr, nullptr, [] { owner = getpid(); });
  sanitizer::on_death(on_sanitizer_report);
}

void fail_here(Kind kind, const char* check, std::string title) {
  fail_with(kind, check, std::move(title), {this_place("called")});
}

}  // namespace tensorsan::hunt

extern "C" int sigaction(int signal, const struct sigaction* action,
                         struct sigaction* previous) noexcept {
  using namespace tensorsan::hunt;
  if (!is_ours(signal)) return install(signal, action, previous);
  const Disposition before = programs_own[signal];
  const int result = action == nullptr ? 0 : stand_before(signal, *action);
  if (previous != nullptr) *previous = before;
  return result;
}

extern "C" sighandler_t signal(int number, sighandler_t handler) noexcept {
  using namespace tensorsan::hunt;
  if (!is_ours(number)) {
    static std::atomic<void*> next;
    return reinterpret_cast<decltype(&signal)>(next_function(next, "signal"))(number, handler);
  }
  const sighandler_t before = programs_own[number].sa_handler;
  Disposition action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  return stand_before(number, action) == 0 ? before : SIG_ERR;
}
