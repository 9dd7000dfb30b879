#include "worker/calls/access_watch.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "worker/cpython/python.hpp"

namespace tensorsan::calls {
namespace {

constexpr size_t kMostStacks = 256;

std::vector<Span> watched_pages;
std::vector<Backtrace>* watched_stacks = nullptr;
bool is_armed = false;
struct sigaction outer_handler = {};

void arm(bool armed) {
  if (std::exchange(is_armed, armed) == armed) return;
  for (const Span& pages : watched_pages) {
    mprotect(reinterpret_cast<void*>(pages.begin), pages.size(),
             armed ? PROT_NONE : PROT_READ | PROT_WRITE);
  }
}

void on_watched_access(int signal, siginfo_t* info, void* context) {
  const Span byte = {uintptr_t(info->si_addr), uintptr_t(info->si_addr) + 1};
  const auto holds_it = [&](const Span& pages) { return pages.contains(byte); };
  if (!is_armed || std::ranges::none_of(watched_pages, holds_it))
    return outer_handler.sa_sigaction(signal, info, context);
  // The room was reserved, since a signal handler must not allocate.
  if (watched_stacks->size() < kMostStacks) watched_stacks->push_back(Backtrace::capture());
  arm(false);
}

int on_python_event(PyObject*, PyFrameObject*, int, PyObject*) {
  arm(watched_stacks->size() < kMostStacks);
  return 0;
}

}  // namespace

AccessWatch::AccessWatch(std::vector<Span> blocks, std::vector<Backtrace>& stacks) {
  const uintptr_t page = sysconf(_SC_PAGESIZE);
  for (Span& block : blocks)
    block = {block.begin / page * page, (block.end + page - 1) / page * page};
  watched_pages = std::move(blocks);
  stacks.reserve(kMostStacks);
  watched_stacks = &stacks;
  struct sigaction action = {};
  action.sa_sigaction = on_watched_access;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &outer_handler);
  PyEval_SetTrace(on_python_event, nullptr);
}

AccessWatch::~AccessWatch() {
  PyEval_SetTrace(nullptr, nullptr);
  arm(false);
  sigaction(SIGSEGV, &outer_handler, nullptr);
}

}  // namespace tensorsan::calls
