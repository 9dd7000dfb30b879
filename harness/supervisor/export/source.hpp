#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/values/values.hpp"

// Pieces of source text that every language needs.
namespace tensorsan::exporting {

using Lines = std::vector<std::string>;

enum class Language { python, cpp };

// One attempt at showing a finding without tensorsan.
struct Script {
  Language language;
  std::string source;
  Lines remarks = {};    // Sentences on how it differs from what tensorsan ran.
  Lines flags = {};      // For the compiler.
  Lines variables = {};  // NAME=VALUE, for the environment in which it runs.
};

// The status with which a script says that it saw the fault.
inline constexpr int kFaultStatus = 10;

void append(Lines& lines, const Lines& more);
Lines indented(Lines lines, int blanks);
std::string joined(const Lines& lines);
Lines lines_of(std::string_view code);

// Replaces each `$name`.
std::string filled(std::string_view pattern, const std::map<std::string_view, std::string>& names);
// A string literal of Python or C++.
std::string literal(std::string_view words);
// "1, 2, 3"
std::string listed(const Shape& numbers);

// The definitions in one file of export/helpers. A script gets only those that it names.
class Helpers {
 public:
  explicit Helpers(std::string_view file);

  bool defines(std::string_view name) const;
  // `code` after whatever it needs, directly or not. C++ gets all the file's includes.
  std::string before_python(Lines code) const;
  std::string before_cpp(const Lines& code) const;

 private:
  struct Definition {
    std::string name;
    std::string source;
  };
  Lines needed_by(const Lines& code) const;

  std::vector<Definition> definitions_;
};

}  // namespace tensorsan::exporting
