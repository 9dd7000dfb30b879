#pragma once

#include <chrono>
#include <ctime>

namespace tensorsan {

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Used by all threads of this process so far.
inline double processor_seconds() { return double(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace tensorsan
