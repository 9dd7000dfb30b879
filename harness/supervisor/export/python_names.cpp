#include "supervisor/export/python_names.hpp"

#include <numeric>

#include "core/support/format.hpp"
#include "supervisor/export/python_phrases.hpp"

namespace tensorsan::exporting {
namespace {

constexpr size_t kLongestList = 16;

// The values that Story gives a new tensor.
std::string counting(const Contents& contents) {
  const size_t count = contents.values.size();
  if (count <= kLongestList) {
    return python_values({contents.dtype, {int64_t(count)}, contents.values});
  }
  const Encoding encoding = contents.dtype->encoding;
  const std::string nth = encoding == Encoding::boolean ? "i % 2 == 0"
                          : encoding == Encoding::complex
                              ? text("(1 + i % {}) * (1 + 1j)", kValuePeriod)
                              : text("1 + i % {}", kValuePeriod);
  return text("[{} for i in range({})]", nth, count);
}

std::string subscript(const Scene& scene) {
  const auto number = [&](size_t at) { return std::get<int64_t>(scene.arguments[at]); };
  std::string key;
  for (int64_t axis = 0; axis < number(0); ++axis) key += ":, ";
  if (scene.step.name() == "index") return key + std::to_string(number(1));
  return key + text("{}:{}", number(1), number(2)) + (number(3) == 1 ? "" : text(":{}", number(3)));
}

void add_view_names(const Scene& scene, Names& names) {
  const std::string_view name = scene.step.name();
  for (const Argument& argument : scene.arguments) {
    names["arguments"] += ", ";
    if (const auto* number = std::get_if<int64_t>(&argument)) {
      names["arguments"] += std::to_string(*number);
    } else {
      names["arguments"] += names[std::holds_alternative<Shape>(argument) ? "shape" : "dtype"];
    }
  }
  if (name == "slice" || name == "index") names["subscript"] = subscript(scene);
  if (name != "flip" && name != "transpose") return;
  const int64_t first = std::get<int64_t>(scene.arguments.front());
  const int64_t second = std::get<int64_t>(scene.arguments.back());
  Shape axes(scene.subject.view->rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[first], axes[second]);
  names["axis"] = std::to_string(first);
  names["with"] = std::to_string(second);
  names["axes"] = python_tuple(axes);
}

}  // namespace

std::string tristate(const Step& step) {
  const std::string_view word = step.operation->find("copy") < 0 ? "default" : step.word("copy");
  return word == "default" ? "None" : word == "yes" ? "True" : "False";
}

std::string copy_keyword(const Step& step) {
  return tristate(step) == "None" ? "" : ", copy=" + tristate(step);
}

void add_tensor_names(const Scene& scene, Names& names) {
  const TensorView& view = *scene.result.view;
  names["shape"] = python_tuple(view.shape);
  names["size"] = std::to_string(view.count());
  if (scene.step.name() != "create") return add_view_names(scene, names);
  names["values"] = counting(read_contents(view));
  names["reshaped"] = view.rank() == 1 ? "" : text(".reshape({})", names["shape"]);
  std::string digits;
  for (size_t i = 0; i < view.span().size(); ++i) {
    digits += text("{:02x}", reinterpret_cast<const uint8_t*>(view.address)[i]);
  }
  names["bytes"] = literal(digits);
}

void add_callback_names(const Step& step, bool counts_references, Names& names) {
  const auto handed = [&](const std::string& hook) {
    return counts_references ? "watched(" + hook + ")" : hook;
  };
  const std::string callback = text("t{}", step.operands.back());
  const bool wraps = counts_references && step.name() != "finalize";
  names["f"] = wraps ? handed(text("lambda *given: {}(*given)", callback)) : callback;
  if (step.operation->find("kind") < 0) return;
  const std::string active = handed(text("calling({})", callback));
  const std::string idle = handed("lambda x: x.detach()");
  names["hooks"] = step.word("kind") == "pack" ? active + ", " + idle : idle + ", " + active;
}

}  // namespace tensorsan::exporting
