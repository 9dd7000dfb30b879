#pragma once

namespace tensorsan {

// What code branches on, in place of an operation's name. It also selects the step's handler in
// the worker. All views share one value, since only their view rules tell them apart.
// clang-format off
enum class Op {
  create, read, copy, convert, compute, write,
  view,
  craft, share, export_capsule, import_capsule, probe,
  resize, replace, move, relayout, close,
  forge,
  drop, cycle, collect, gc, flood, tag, keep, recall, callback, finalize, raise, fork, exit,
  parameter, forward, function, backward, gradient, vjp, hook, scope, unhook, inspect, argument,
  multiply,
  input, call, examine, enlarge,
  allocate, lend, fill, duplicate, transfer, narrow, fetch, differentiate, stall, await, drain,
};
// clang-format on

}  // namespace tensorsan
