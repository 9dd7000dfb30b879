#pragma once

#include "supervisor/export/python_speller.hpp"

namespace tensorsan::exporting {

// What a script adds to the steps so that one finding shows. With nothing, it waits for a crash.
struct Check {
  Lines setup;
  Lines before;                 // The failing step, or the final drops.
  Lines after;                  // Likewise.
  std::map<int, Lines> notes;   // After the scene of that index.
  Lines ending;                 // Once every handle is gone.
  std::string measure;          // If set, repeating the steps must not move this.
  std::string_view exceptions;  // If set, the fault is that the failing step raises one of these.
  bool poisons = false;         // Freed memory must be overwritten.
};

// Throws Unsupported.
Check check_for(const Story& story, const PythonSpeller& speller);

}  // namespace tensorsan::exporting
