#include "core/calls/python_code.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "core/calls/changes.hpp"
#include "core/calls/input_layout.hpp"
#include "core/calls/steps.hpp"
#include "core/support/base64.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "core/values/values.hpp"

namespace tensorsan::calls {
namespace {

constexpr int64_t kMostShownElements = 8;
constexpr int64_t kMostLiteralElements = 64;

// An argument's name is not used for its variable if the script needs that name itself.
constexpr std::string_view kReservedNames =
    "and as assert async await break class continue def del elif else except finally for from "
    "global "
    "if import in is lambda nonlocal not or pass raise return try while with yield None True False "
    "array base64 bytes bytearray ctypes float gc len memoryview mmap numpy os pickle placed "
    "result "
    "setattr sys torch touch tuple";

bool is_name_letter(char letter) { return std::isalnum(uint8_t(letter)) != 0 || letter == '_'; }

// Replaces the variables of an expression. Strings, attributes and keywords are left alone.
std::string substituted(std::string_view source,
                        const std::map<std::string, std::string, std::less<>>& names) {
  std::string result;
  for (size_t at = 0, end = 0; at < source.size(); at = end) {
    end = at + 1;
    if (source[at] == '\'' || source[at] == '"') {
      for (; end < source.size() && source[end] != source[at]; ++end)
        end += source[end] == '\\' ? 1 : 0;
      end = std::min(end + 1, source.size());
    }
    while (is_name_letter(source[at]) && end < source.size() && is_name_letter(source[end])) ++end;
    const std::string_view rest = source.substr(end);
    const bool is_variable =
        (at == 0 || source[at - 1] != '.') && (!rest.starts_with('=') || rest.starts_with("=="));
    const auto name = is_variable ? names.find(source.substr(at, end - at)) : names.end();
    result += name == names.end() ? source.substr(at, end - at) : name->second;
  }
  return result;
}

std::string real_literal(double value, bool is_single, Audience audience) {
  if (!std::isfinite(value)) return text("float('{}')", value);
  if (audience == Audience::reader) return text("{:.6g}", value);
  std::string digits = is_single ? text("{}", float(value)) : text("{}", value);
  return digits == "-0" ? "-0.0" : digits;
}

std::string element_literal(const DType& dtype, const char* element, Audience audience) {
  const Number value = decode(dtype, element);
  if (dtype.encoding == Encoding::boolean) return value == 0.0 ? "False" : "True";
  if (!is_floating(dtype)) {
    uint64_t bits = 0;
    std::memcpy(&bits, element, dtype.size);
    const bool is_exact = dtype.size < 8;
    return dtype.encoding == Encoding::unsigned_int
               ? std::to_string(bits)
               : std::to_string(is_exact ? int64_t(value.real()) : int64_t(bits));
  }
  const bool is_single = epsilon_of(dtype) > 1e-10;
  std::string real = real_literal(value.real(), is_single, audience);
  if (dtype.encoding != Encoding::complex) return real;
  return text("complex({}, {})", real, real_literal(value.imag(), is_single, audience));
}

// A flat array of the values, in the library that holds them.
std::string flat_array(const InputValues& values, bool in_torch, Audience audience) {
  const auto count = int64_t(values.data.size()) / values.itemsize;
  const std::string type =
      in_torch ? text("dtype=torch.{}", values.dtype_name) : text("'{}'", values.dtype_name);
  const bool is_literal =
      values.dtype != nullptr &&
      (audience == Audience::reader ||
       (count <= kMostLiteralElements && !values.dtype->name.ends_with("longdouble")));
  if (!is_literal && count > 0) {
    const bool is_cut =
        audience == Audience::reader && count * values.itemsize > kMostLiteralElements;
    return text("{}.frombuffer(bytearray(base64.b64decode({})), {})", in_torch ? "torch" : "numpy",
                is_cut ? "..." : "'" + encode_base64(values.data) + "'", type);
  }
  const int64_t shown = audience == Audience::reader ? std::min(count, kMostShownElements) : count;
  std::vector<std::string> items;
  items.reserve(shown + 1);
  for (int64_t i = 0; i < shown; ++i)
    items.push_back(element_literal(*values.dtype, &values.data[i * values.itemsize], audience));
  if (shown < count) items.emplace_back("...");
  return text("{}([{}], {})", in_torch ? "torch.tensor" : "numpy.array", join(items, ", "), type);
}

std::string placement_arguments(const Step& step, const RecordedArray& array) {
  const InputLayout layout = layout_of(step, array);
  const Layout kind = effective_layout(step, array);
  const bool is_row_major =
      !array.is_column_major &&
      (kind == Layout::plain || kind >= Layout::misaligned || kind == Layout::offset);
  std::string arguments = is_row_major ? "" : ", strides=" + python_tuple(layout.strides);
  if (kind == Layout::offset) arguments += text(", bytes_before={}", layout.offset);
  if (kind == Layout::misaligned)
    arguments += input::guards_before(step) ? ", bytes_before=1" : ", bytes_after=1";
  if (input::guards_before(step)) arguments += ", guard='before'";
  return arguments + (input::is_read_only(step) ? ", read_only=True" : "");
}

std::string owned_copy(const std::string& values, const RecordedArray& array) {
  switch (array.container) {
    case Container::numpy:
      return text("{}.copy({})", values, array.is_column_major ? "'F'" : "");
    case Container::torch:
      return values + ".clone()";
    case Container::array:
      return text("array.array('{}', {}.tobytes())", array.dtype->buffer_format, values);
    default:
      return text("{}({})", kContainerNames[int(array.container)], values);
  }
}

}  // namespace

PythonCode::PythonCode(const Program& program, const Recording& recording, Audience audience)
    : program_(program),
      recording_(recording),
      audience_(audience),
      variables_(program.handle_count()) {
  name_handles();
  for (int index = 0; index < int(program.steps.size()); ++index) {
    const Step& step = program.steps[index];
    const std::string operand = step.operands.empty() ? "" : variables_[step.operands[0]];
    if (is_input(step)) {
      add_input(step, index);
    } else if (is_call(step)) {
      add_call(step, index);
    } else if (is_examine(step)) {
      statements.push_back({text("touch({})  # Reads every element.", operand), index});
    } else if (is_enlarge(step)) {
      const Container container =
          recording.arrays[slot_of(*maker_of(program, step.operands[0]))].container;
      statements.push_back(
          {operand + (container == Container::numpy   ? ".resize(1 << 20)"
                      : container == Container::torch ? ".untyped_storage().resize_(1 << 24)"
                                                      : ".extend([0] * (1 << 20))"),
           index});
    } else if (step.operation->effect == Effect::ends) {
      statements.push_back({"del " + operand, index});
    } else if (step.is(Op::collect)) {
      statements.push_back({"gc.collect()", index});
    }
  }
}

void PythonCode::name_handles() {
  const auto reserved = words_of(kReservedNames);
  std::set<std::string> taken(reserved.begin(), reserved.end());
  for (const std::string& module : recording_.imports) taken.emplace(package_of(module));
  const auto calls = std::ranges::count_if(program_.steps, is_call);
  int results = 0;
  for (const Step& step : program_.steps) {
    if (is_call(step))
      variables_[step.result] = calls == 1 ? "result" : text("result{}", ++results);
    if (!is_input(step)) continue;
    std::string stem = recording_.arrays[slot_of(step)].name;
    if (stem.empty() || !std::ranges::all_of(stem, is_name_letter) ||
        std::isdigit(uint8_t(stem[0])) != 0)
      stem = "x";
    std::string name = stem;
    for (int number = 2; !taken.insert(name).second; ++number) name = text("{}_{}", stem, number);
    variables_[step.result] = name;
  }
}

void PythonCode::add_input(const Step& step, int index) {
  const RecordedArray& array = recording_.arrays[slot_of(step)];
  const std::string& name = variables_[step.result];
  const bool in_torch = array.container == Container::torch;
  const InputValues values = values_of(step, array);
  std::string made = flat_array(values, in_torch, audience_);
  if (step.shape.size() != 1) made += text(".reshape({})", python_tuple(step.shape));
  const Layout layout = effective_layout(step, array);
  statements.push_back(
      {text("{} = {}", name, layout == Layout::owned ? owned_copy(made, array) : made), index});

  const std::string arguments = placement_arguments(step, array);
  std::string placed =
      text("placed({}{})",
           layout == Layout::swapped      ? text("{0}.astype({0}.dtype.newbyteorder())", name)
           : layout == Layout::conjugated ? name + ".conj().resolve_conj()"
                                          : name,
           arguments);
  if (layout == Layout::conjugated) placed += ".conj()";
  if (layout == Layout::dlpack)
    placed = text("{}.from_dlpack({})", in_torch ? "torch" : "numpy", placed);
  if (array.is_plain_buffer()) placed = text("memoryview({})", placed);
  const bool is_unusual = layout != Layout::plain || !arguments.empty();
  if (layout != Layout::owned && (is_unusual || audience_ == Audience::interpreter)) {
    statements.push_back({text("{} = {}", name, placed), index});
  }
  if (array.requires_grad && values.dtype != nullptr && is_floating(*values.dtype)) {
    statements.push_back({name + ".requires_grad_()", index});
  }
}

void PythonCode::add_call(const Step& step, int index) {
  const RecordedCall& call = recording_.calls[call_index_of(step)];
  std::map<std::string, std::string, std::less<>> names;
  auto operand = step.operands.begin();
  for (const int slot : call.arrays) names[text("a{}", slot)] = variables_[*operand++];
  for (const int earlier : call.results) names[text("r{}", earlier)] = variables_[*operand++];
  const Shape integers = integers_of(step, call);
  for (size_t i = 0; i < integers.size(); ++i) names[text("n{}", i)] = std::to_string(integers[i]);
  for (size_t i = 0; i < recording_.objects.size(); ++i) {
    const std::string name = text("c{}", i);
    const auto defines_it = [&](const Statement& statement) {
      return statement.code.starts_with(name + " = pickle");
    };
    if (substituted(call.source, {{name, ""}}) == call.source ||
        std::ranges::any_of(statements, defines_it))
      continue;
    statements.push_back(
        {text("{} = pickle.loads(base64.b64decode({}))", name,
              audience_ == Audience::reader
                  ? "..."
                  : "'" + encode_base64(decode_base64(recording_.objects[i])) + "'"),
         index});
  }
  statements.push_back(
      {text("{} = {}", variables_[step.result], substituted(call.source, names)), index});
}

std::string PythonCode::expression_for(const std::string& output, int step) const {
  const Step& call = program_.steps[step];
  std::map<std::string, std::string, std::less<>> names = {{"result", variables_[call.result]}};
  auto operand = call.operands.begin();
  for (const int slot : recording_.calls[call_index_of(call)].arrays)
    names[text("a{}", slot)] = variables_[*operand++];
  return substituted(output, names);
}

std::string python_tuple(const Shape& numbers) {
  std::vector<std::string> items;
  items.reserve(numbers.size());
  for (const int64_t number : numbers) items.push_back(std::to_string(number));
  return text("({}{})", join(items, ", "), numbers.size() == 1 ? "," : "");
}

}  // namespace tensorsan::calls
