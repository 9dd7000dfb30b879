#pragma once

#include <cstddef>

namespace tensorsan {

// The tracing collector of a runtime that has one beside Python's.
class Collector {
 public:
  virtual ~Collector() = default;

  // On the calling thread, which need not hold the GIL. Finalizers run there too.
  virtual void collect(bool full) = 0;
  // Reuses what the last collection freed.
  virtual void churn() = 0;
  // Finishes the releases that finalizers put off, and counts this program's arrays that live on.
  virtual size_t survivors() = 0;
  // Whether this program has used the runtime. Others must not pay for it.
  virtual bool is_in_use() const = 0;
  virtual void end_program() = 0;
  // The runtime has built up so much state that it never frees that the worker should be replaced.
  virtual bool needs_restart() const = 0;
};

}  // namespace tensorsan
