#pragma once

#include <sys/resource.h>

namespace tensorsan {

// While it lives, the process can get only one more gibibyte. A library that sets out to copy a
// huge tensor then fails to allocate, instead of taking all the memory of the machine.
class AllocationCap {
 public:
  // Throws std::bad_alloc if another is in force, or the limit cannot be set.
  AllocationCap();
  AllocationCap(const AllocationCap&) = delete;
  ~AllocationCap();

  static bool is_in_force();
  // A request for memory has failed. It counts only under a cap.
  static void note_failed_request();
  // Whether the cap that is in force has made a request fail. Safe in a signal handler.
  static bool has_refused();

 private:
  rlimit before_ = {};
};

}  // namespace tensorsan
