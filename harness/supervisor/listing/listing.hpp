#pragma once

#include <string>
#include <vector>

namespace tensorsan {

struct CodeLine {
  std::string text;
  int step = -1;       // The program's step that it belongs to, from 0; -1 for none.
  bool fails = false;  // Reports mark it.
};

// A finding as the few lines of source code that do it. Reports show it in place of the steps.
struct Listing {
  std::string language;  // "python", "julia" or "cpp".
  std::vector<CodeLine> lines;
};

}  // namespace tensorsan
