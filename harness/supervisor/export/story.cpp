#include "supervisor/export/story.hpp"

#include <algorithm>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::exporting {
namespace {

bool is_among(std::string_view word, std::string_view words) {
  return contains(words_of(words), word);
}

Contents counting(const DType& dtype, Shape shape) {
  Contents contents = {&dtype, std::move(shape), {}};
  for (int64_t i = 0; i < element_count(contents.shape); ++i) {
    const double value = small_value(dtype, 1 + i % kValuePeriod).real();
    contents.values.emplace_back(value, dtype.encoding == Encoding::complex ? value : 0);
  }
  return contents;
}

const TensorView& view_of(const Scene& scene) {
  if (scene.subject.view) return *scene.subject.view;
  throw Unsupported{text("the shape that `{}` meets is known only as it runs", scene.step.name())};
}

std::optional<Contents> contents_of(const Value& value) {
  if (!value.view || !value.has_known_values) return std::nullopt;
  return read_contents(*value.view);
}

std::optional<Contents> computed_by(const Scene& scene) {
  const Step& step = scene.step;
  if (!is_among(step.name(), "copy convert compute vjp")) return std::nullopt;
  Contents source = read_contents(view_of(scene));
  if (step.name() == "copy") return source;
  if (step.name() == "convert") return converted(source, step.dtype());
  return step.name() == "compute" && step.word("kernel") == "sum" ? summed(source)
                                                                  : doubled(source);
}

}  // namespace

Story::Story(const Finding& told, const Hello& world, const Setbacks& setbacks)
    : finding(told), environment(world) {
  const std::vector<Step>& steps = finding.program.steps;
  const int last = finding.failure.step;
  const bool ends_there =
      last >= 0 && steps.at(last).body_of == kNoHandle && !finding.program.is_threaded();
  const auto exists = [&](int id) { return values.contains(id); };
  for (int index = 0; index < int(steps.size()); ++index) {
    const Step& step = steps[index];
    const bool in_body = step.body_of != kNoHandle;
    if (in_body ? !exists(step.body_of) : ends_there && index > last) continue;
    if (setbacks.skipped.contains(index) || !std::ranges::all_of(step.operands, exists)) continue;
    Scene scene = {step, index, setbacks.refused.contains(index)};
    if (play(scene)) scenes.push_back(std::move(scene));
  }
}

bool Story::play(Scene& scene) {
  const Step& step = scene.step;
  if (!step.operands.empty()) scene.subject = values.at(step.operands[0]);
  if (step.operation->effect == Effect::ends && step.body_of == kNoHandle) {
    survivors.erase(scene.subject.id);
  }
  if (step.result == kNoHandle) {
    if (!scene.is_refused && scene.subject.view) change(scene);
    return true;
  }
  Value& result = scene.result = scene.subject;
  result.id = step.result;
  result.sort = step.operation->result;
  if (!step.runtime.empty()) result.runtime = step.runtime;
  if (!step.runtime.empty() || step.name() == "export" || step.name() == "copy") result.quirks = {};
  if (!derive(scene)) return false;
  if (!scene.expected) scene.expected = contents_of(result);
  if (scene.is_refused) return true;
  values[result.id] = result;
  survivors.insert(result.id);
  return true;
}

bool Story::derive(Scene& scene) {
  const Step& step = scene.step;
  const std::string_view name = step.name();
  Value& result = scene.result;
  if (name == "create") {
    const auto info = std::ranges::find(environment.runtimes, step.runtime, &RuntimeInfo::name);
    const bool is_flat = info != environment.runtimes.end() && info->can("flat");
    result.view =
        store(counting(step.dtype(), is_flat ? Shape{element_count(step.shape)} : step.shape));
    result.view->read_only = result.is_native() && step.is_on("readonly");
    result.has_known_values = step.dtype().is_number();
  } else if (is_among(name,
                      "slice index flip transpose broadcast reshape reinterpret conjugate "
                      "negate imag readonly")) {
    const auto plan = plan_view(step, view_of(scene));
    if (!plan) return false;
    scene.arguments = plan->arguments;
    result.view = plan->elements;
    if (plan->shape != plan->elements.shape) {
      result.view = store({result.view->dtype, plan->shape, read_contents(*result.view).values});
    }
  } else if (name == "share" && step.word("via") == "frombuffer") {
    const TensorView bytes = store(read_contents(view_of(scene)));
    result.view = bytes_as(bytes, step.dtype(), step.number("offset"));
  } else if (auto contents = computed_by(scene)) {
    result.has_known_values = result.has_known_values && !contains(contents->values, kUnknown);
    if (result.has_known_values) scene.expected = contents;
    if (contents->dtype == nullptr) contents->dtype = find_dtype("float64");
    result.view = store(*contents);
  } else if (name == "forge") {
    forge(scene);
  } else if (name == "craft") {
    result.quirks.push_back(step.word("quirk"));
  } else if (result.sort == Sort::token) {
    result.made_as = name == "keep" ? step.word("by") : name;
  } else if (!is_among(name, "share export import parameter recall")) {
    if (name == "argument") result.runtime = "torch";
    result.has_known_values = false;
  }
  return true;
}

void Story::forge(Scene& scene) {
  constexpr Footprint kAnyPage = {4096, 0};
  constexpr size_t kMostMarks = 12;
  const RawDescriptor forged(scene.step);
  scene.footprint = forged.is_meaningless() ? kAnyPage : forged.footprint().value_or(kAnyPage);
  const DType* dtype = forged.dtype();
  if (forged.is_meaningless() || dtype == nullptr || !forged.is_host_memory()) return;
  TensorView view = {0, dtype, forged.shape, forged.strides};
  for (int64_t& stride : view.strides) stride = int64_t(uint64_t(stride) * dtype->size);
  const bool is_empty = contains(forged.shape, 0);
  if (forged.has_many_elements() && is_empty) return;
  const auto elements =
      forged.has_many_elements() ? std::vector{view.address, last_element(view)} : view.addresses();

  const Contents counted = counting(*dtype, {kMostMarks + 1});
  std::map<uintptr_t, Number> marked;
  for (size_t i = 0; i < elements.size() && is_plain(*dtype); ++i) {
    if (i >= kMostMarks && i + 1 < elements.size()) continue;
    const auto [mark, is_new] = marked.emplace(elements[i], counted.values[marked.size()]);
    if (is_new || i + 1 == elements.size()) scene.marks.emplace_back(mark->first, mark->second);
  }
  if (forged.has_many_elements()) return;
  Contents contents = {dtype, forged.shape, {}};
  for (const uintptr_t element : elements) contents.values.push_back(marked[element]);
  scene.result.view = store(contents);
  scene.result.has_known_values = is_plain(*dtype);
}

void Story::change(Scene& scene) {
  const Step& step = scene.step;
  Value& value = values.at(scene.subject.id);
  const DType& dtype = *value.view->dtype;
  if (step.name() == "write" && dtype.is_number()) {
    std::vector<uintptr_t> elements = value.view->addresses();
    if (step.word("to") == "last" && !elements.empty()) elements = {elements.back()};
    const Number written = small_value(dtype, step.number("value"));
    for (const uintptr_t element : elements) {
      encode(dtype, value.view->negated ? -written : written, reinterpret_cast<void*>(element));
    }
  } else if (step.name() == "resize") {
    value.view = store(counting(dtype, {step.number("count")}));
    value.has_known_values = false;
  } else if (step.name() == "relayout") {
    value.view->shape.insert(value.view->shape.begin(), 1);
    value.view->strides.insert(value.view->strides.begin(), 0);
  }
  scene.expected = contents_of(value);
}

TensorView Story::store(const Contents& contents) {
  const DType& dtype = *contents.dtype;
  char* const bytes =
      memory_.emplace_back(std::make_unique<char[]>(contents.values.size() * dtype.size)).get();
  for (size_t i = 0; i < contents.values.size() && dtype.is_number(); ++i) {
    // Reinterpreted bytes can be any number, and not every number fits every type.
    const bool fits = std::abs(contents.values[i]) < 1e15;
    if (fits) encode(dtype, contents.values[i], bytes + i * dtype.size);
  }
  return TensorView::compact(uintptr_t(bytes), dtype, contents.shape);
}

const Scene* Story::climax() const {
  const auto found = std::ranges::find(scenes, finding.failure.step, &Scene::index);
  return found == scenes.end() ? nullptr : &*found;
}

const Value* Story::victim() const {
  for (const auto& [id, value] : values) {
    const std::string what = "still held by " + value.name();
    if (std::ranges::count(finding.failure.places, what, &Place::what) > 0) return &value;
  }
  return nullptr;
}

const Scene* Story::find(std::string_view operation) const {
  const auto found =
      std::ranges::find(scenes, operation, [](const Scene& scene) { return scene.step.name(); });
  return found == scenes.end() ? nullptr : &*found;
}

size_t Story::start_of_race() const {
  const auto must_precede = [](const Step& early, const Step& late) {
    if (early.thread == late.thread) return false;
    const bool alters =
        early.operation->effect != Effect::uses || late.operation->effect != Effect::uses;
    const bool shares = !early.operands.empty() && contains(late.operands, early.operands[0]);
    return contains(late.operands, early.result) || (alters && shares);
  };
  size_t start = scenes.size();
  for (; start > 0; --start) {
    const auto waits = [&](const Scene& late) {
      return must_precede(scenes[start - 1].step, late.step);
    };
    if (std::ranges::any_of(std::span(scenes).subspan(start), waits)) break;
  }
  return start;
}

}  // namespace tensorsan::exporting
