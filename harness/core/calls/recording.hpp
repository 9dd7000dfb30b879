#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/program/program.hpp"

// Calls that an example made, with the arrays that it passed. docs/recording.md has the format.
namespace tensorsan::calls {

// The type of object in which the elements were passed.
enum class Container { numpy, torch, bytes, bytearray, array };
inline constexpr std::array<std::string_view, 5> kContainerNames = {"numpy", "torch", "bytes",
                                                                    "bytearray", "array"};

struct RecordedArray {
  std::string name;  // The argument, such as "weights" or "x[1]".
  Container container = Container::numpy;
  std::string dtype_name;
  const DType* dtype = nullptr;  // Null unless its elements are numbers.
  int itemsize = 1;
  Shape shape;
  std::string data;  // Row-major.
  bool is_column_major = false;
  bool requires_grad = false;
  bool is_structural = false;  // A part of a container, which fixes its size and values.
  bool is_written = false;

  bool is_plain_buffer() const {
    return container != Container::numpy && container != Container::torch;
  }
};

struct RecordedInteger {
  std::string name;
  int64_t value = 0;
};

struct RecordedCall {
  std::string function;                   // Its public qualified name.
  std::string source;                     // A Python expression over the names below.
  std::vector<int> arrays;                // aN
  std::vector<int> results;               // rN, the results of earlier calls
  std::vector<RecordedInteger> integers;  // n0, n1...
  double microseconds = 0;
  bool raised = false;
};

struct Recording {
  std::string id;  // A hash of the JSON.
  std::string origin;
  std::vector<std::string> imports;
  std::vector<std::string> paths;    // Folders that the imports need on Python's path.
  std::vector<std::string> objects;  // cN, as pickles in base64.
  std::vector<RecordedArray> arrays;
  std::vector<RecordedCall> calls;
  bool is_cut = false;  // Its arrays are parts of larger ones, and were never passed like this.

  // Its one call takes no object, which could keep state from one call to the next.
  bool is_one_plain_call() const { return calls.size() == 1 && objects.empty(); }
};

std::string recording_id(std::string_view json);
// Throws InputError.
Recording parse_recording(std::string_view json);
// The one that the program carries. Throws InputError if the steps do not fit it.
Recording recording_of(const Program& program);

// By the name that NumPy or PyTorch gives it. NumPy names its extended types by their size.
const DType* find_array_dtype(std::string_view name);
// Such as "scipy" for "scipy.linalg.det".
std::string_view package_of(std::string_view function);

}  // namespace tensorsan::calls
