#pragma once

#include <stdexcept>

namespace tensorsan {

// Bad usage, input or set-up: the user can put it right. Exit status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tensorsan
