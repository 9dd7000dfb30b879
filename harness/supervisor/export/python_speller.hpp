#pragma once

#include "supervisor/export/python_names.hpp"

namespace tensorsan::exporting {

// Writes a story's steps as Python. NumPy stands in for the native runtime: it has a real C
// deleter, which no callback in Python could be. Everything here throws Unsupported.
class PythonSpeller {
 public:
  // A `careful` script is longer: it has guard pages, and a consumer that calls deleters itself.
  PythonSpeller(const Story& story, bool careful);

  // In a function, a handle is let go by assigning to it.
  Lines statements(const Scene& scene, bool in_function) const;
  // Imports and adapters for the libraries that have no dialect of their own.
  Lines libraries() const;
  Lines remarks() const;

  // Expressions about a handle, seen as the oracles see it.
  std::string face(const Value& value, std::string_view offer = "dlpack") const;
  std::string as_array(const Value& value) const;
  std::string elements(const Value& value) const;
  std::string address(const Value& value) const;
  std::string is_writable(const Value& value) const;
  std::string descriptor(const Value& value) const;

  std::string dialect(const Value& value) const;

  const bool is_careful;

 private:
  std::string module(const Value& value) const;
  std::string type_of(const Value& value) const;
  Names names_for(const Scene& scene, const Value& actor) const;
  std::string key_for(const Scene& scene, const Value& actor) const;
  std::string exported(const Value& source, const Step& step) const;
  std::string consumed(const std::string& capsule) const;
  std::optional<std::string> exchange(const Scene& scene) const;
  std::string as_native(const Scene& scene, std::string array) const;
  std::string imported(const Value& into, const std::string& source, const Step& step) const;
  // python_exchanges.cpp
  Lines probe(const Scene& scene) const;
  Lines forgery(const Scene& scene) const;  // Leaves `memory`, and its producer `source`.

  const Story& story_;
  const Helpers helpers_{"script.py"};
  // How the native runtime calls deleters; empty if `np.from_dlpack` will do in its place.
  std::string_view release_;
};

}  // namespace tensorsan::exporting
