#include "core/calls/recording.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/calls/steps.hpp"
#include "core/program/printer.hpp"
#include "core/support/base64.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/random.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::calls {
namespace {

using Json = nlohmann::json;
constexpr int kRecordingFormat = 1;
constexpr int kDeepestNesting = 8;
constexpr int kLargestItem = 1 << 16;

void require(bool holds, std::string_view otherwise) {
  if (!holds) throw InputError(text("a damaged recording: {}", otherwise));
}

RecordedArray parse_array(const Json& entry) {
  RecordedArray array;
  array.name = printable(entry.at("name").get<std::string>(), 60);
  // A list of numbers is varied as the array that it stands for.
  array.container = find_name<Container>(kContainerNames, entry.at("library").get<std::string>())
                        .value_or(Container::numpy);
  array.dtype_name = entry.at("dtype");
  const DType* dtype = find_array_dtype(array.dtype_name);
  array.dtype = dtype != nullptr && dtype->is_number() ? dtype : nullptr;
  array.itemsize = entry.at("itemsize");
  array.shape = entry.at("shape").get<Shape>();
  array.data = decode_base64(entry.at("data").get<std::string>());
  array.is_column_major = entry.value("order", "C") == "F";
  array.requires_grad = entry.value("requires_grad", false);
  array.is_structural = entry.value("structural", false);
  array.is_written = entry.value("written", false);
  const auto is_sane = [](int64_t extent) { return extent >= 0 && extent <= kMaxInputElements; };
  require(array.itemsize > 0 && array.itemsize <= kLargestItem &&
              (array.dtype == nullptr || array.dtype->size == array.itemsize) &&
              array.shape.size() <= kMaxRank && std::ranges::all_of(array.shape, is_sane) &&
              is_sane(element_count(array.shape)) &&
              int64_t(array.data.size()) == element_count(array.shape) * array.itemsize,
          "an array's data does not fit its shape and type");
  return array;
}

RecordedCall parse_call(const Json& entry, const Recording& so_far) {
  RecordedCall call = {printable(entry.at("function").get<std::string>(), 200),
                       entry.at("source"),
                       entry.at("arrays"),
                       entry.at("results"),
                       {},
                       entry.value("microseconds", 0.0),
                       !entry.value("raised", Json()).is_null()};
  for (const Json& integer : entry.at("integers")) {
    call.integers.push_back(
        {printable(integer.at("name").get<std::string>(), 60), integer.at("value")});
  }
  const auto all_below = [](const std::vector<int>& indices, size_t count) {
    return std::ranges::all_of(indices, [&](int index) { return size_t(index) < count; });
  };
  require(
      all_below(call.arrays, so_far.arrays.size()) && all_below(call.results, so_far.calls.size()),
      "a call uses an array or a result that it does not have");
  return call;
}

bool fits(const Step& step, const Program& program, const Recording& recording) {
  if (is_input(step)) {
    if (size_t(slot_of(step)) >= recording.arrays.size()) return false;
    const RecordedArray& array = recording.arrays[slot_of(step)];
    return step.shape.size() == array.shape.size() &&
           (array.dtype != nullptr || step.arguments[input::kDType] == 0);
  }
  const auto is_made_by = [&](auto predicate) {
    return [&, predicate](int handle) { return predicate(*maker_of(program, handle)); };
  };
  if (is_examine(step)) return is_made_by(is_call)(step.operands[0]);
  if (is_enlarge(step)) return is_made_by(is_input)(step.operands[0]);
  if (!is_call(step)) return true;
  if (size_t(call_index_of(step)) >= recording.calls.size()) return false;
  const RecordedCall& call = recording.calls[call_index_of(step)];
  const std::span operands(step.operands);
  return operands.size() == call.arrays.size() + call.results.size() &&
         (step.integers.empty() || step.integers.size() == call.integers.size()) &&
         std::ranges::all_of(operands.first(call.arrays.size()), is_made_by(is_input)) &&
         std::ranges::all_of(operands.last(call.results.size()), is_made_by(is_call));
}

}  // namespace

std::string recording_id(std::string_view json) { return text("{:012x}", stable_hash(json) >> 16); }

Recording parse_recording(std::string_view json) try {
  const Json entry = Json::parse(json, [](int depth, Json::parse_event_t, Json&) {
    require(depth <= kDeepestNesting, "it is nested too deeply");
    return true;
  });
  if (const int format = entry.at("format"); format != kRecordingFormat) {
    throw InputError(
        text("a recording of format {} needs a newer tensorsan; this one reads format {}", format,
             kRecordingFormat));
  }
  using Names = std::vector<std::string>;
  Recording recording = {recording_id(json),
                         printable(entry.value("origin", ""), 200),
                         entry.at("imports"),
                         entry.value("paths", Names()),
                         entry.value("objects", Names()),
                         {},
                         {}};
  for (const Json& array : entry.at("arrays")) recording.arrays.push_back(parse_array(array));
  for (const Json& call : entry.at("calls")) recording.calls.push_back(parse_call(call, recording));
  recording.is_cut = entry.value("cut", false);
  require(!recording.calls.empty(), "it has no call");
  return recording;
} catch (const Json::exception& error) {
  throw InputError("a damaged recording: " + printable(error.what()));
}

Recording recording_of(const Program& program) {
  if (program.recording_json.empty()) {
    throw InputError("its `recording` line is not followed by the recording itself");
  }
  Recording recording = parse_recording(program.recording_json);
  for (const Step& step : program.steps) {
    if (!fits(step, program, recording)) {
      throw InputError(text("the step `{}` does not fit the recording", to_text(step)));
    }
  }
  return recording;
}

const DType* find_array_dtype(std::string_view name) {
  return find_dtype(name == "float128"     ? "longdouble"
                    : name == "complex256" ? "clongdouble"
                                           : name);
}

std::string_view package_of(std::string_view function) {
  return function.substr(0, function.find('.'));
}

}  // namespace tensorsan::calls
