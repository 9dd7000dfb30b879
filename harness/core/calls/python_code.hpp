#pragma once

#include <string>
#include <vector>

#include "core/calls/recording.hpp"

// A program of calls as Python. Each call is printed from the very source that the worker runs.
namespace tensorsan::calls {

struct Statement {
  std::string code;
  int step;
};

enum class Audience {
  reader,      // Long arrays are cut short, and only unusual layouts are spelled out.
  interpreter  // It runs, given the helpers in supervisor/export/helpers/calls.
};

class PythonCode {
 public:
  PythonCode(const Program& program, const Recording& recording, Audience audience);

  std::vector<Statement> statements;
  // `output` is an Output's path, in the call at `step`. Gives it in terms of these variables.
  std::string expression_for(const std::string& output, int step) const;
  const std::string& variable(int handle) const { return variables_[handle]; }

 private:
  void name_handles();
  void add_input(const Step& step, int index);
  void add_call(const Step& step, int index);

  const Program& program_;
  const Recording& recording_;
  const Audience audience_;
  std::vector<std::string> variables_;  // By handle.
};

// Such as "(2, 3)" or "(4,)".
std::string python_tuple(const Shape& numbers);

}  // namespace tensorsan::calls
