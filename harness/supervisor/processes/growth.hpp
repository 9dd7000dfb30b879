#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tensorsan {

struct Usage {
  int64_t memory = 0;  // Anonymous and resident, in bytes: libraries' code is paged in for hours.
  int64_t descriptors = 0;
  int64_t threads = 0;
};

Usage usage_of(pid_t process);

// Notices growth that is too slow for the leak meter, which looks at one program at a time.
class GrowthWatch {
 public:
  // A phrase, once a resource has risen through every quarter of the time since warming up.
  std::optional<std::string> add(const Usage& usage);

 private:
  std::vector<Usage> samples_;
};

}  // namespace tensorsan
