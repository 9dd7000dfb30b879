// The steps that bring their own producer or make their own calls: `probe` and `forge`.
#include "core/program/descriptor.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/python_phrases.hpp"
#include "supervisor/export/python_speller.hpp"

namespace tensorsan::exporting {
namespace {

constexpr int64_t kFirstTableRule = 69;
constexpr int64_t kTableLifetimeRule = 12;

std::string_view probe_for(int64_t rule, bool exports) {
  // $x is the producer, $new a versioned export of it, and $take imports `source`.
  static const std::map<int64_t, std::string_view> rules = {
      {1, R"(expect("it has __dlpack_device__", hasattr($x, "__dlpack_device__"), True))"},
      {6,
       "source = Lender($new)\nunused = name_of(source.capsule)\nimported = $take\n"
       R"(expect("the capsule's name", name_of(source.capsule), b"used_" + unused))"},
      {7, R"(expect("the capsule's name starts", name_of($new)[:8], b"dltensor"))"},
      {19,
       "capsule = $new\n"
       R"(expect("the major version", managed_in(capsule).version[0], 1))"
       "\ncapsule = $x.__dlpack__(max_version=(1000, 0))\n"
       R"(expect("it claims version 1000", managed_in(capsule).version[0] == 1000, False))"},
      {25,
       "capsule = $new\n"
       R"(expect("unassigned flags", managed_in(capsule).flags & ~7, 0))"},
      {28,
       "one, other = $new, $new\n"
       "copied = managed_in(one).tensor.data != managed_in(other).tensor.data\n"
       R"(expect("the is-copied flag", bool(managed_in(one).flags & 2), copied))"},
      {30,
       "memory = np.array([1, 2, 3, 4], np.uint8)\n"
       "source = Forged(memory, 0, shape=[4], code=17, bits=4, version=(1, 3), flags=4)\n"
       "imported = $take\ncapsule = imported.__dlpack__(max_version=(1, 3))\n"
       R"(expect("the flag for padding", managed_in(capsule).flags & 4, 4))"},
      {39,
       "capsule = $x.__dlpack__()\n"
       R"(expect("the export's device", tuple(managed_in(capsule).tensor.device), (1, 0)))"
       "\n"
       R"(expect("__dlpack_device__", tuple($x.__dlpack_device__()), (1, 0)))"},
      {52,
       "error = raised_by(lambda: $x.__dlpack__(max_version=(1, 3), dl_device=(16, 0)))\n"
       R"(expect("a device that it lacks is refused", error is not None, True))"},
      {58,
       "source = Failing()\n"
       R"(expect("the exception that arrives", raised_by(lambda: $take), "ZeroDivisionError"))"},
      {59,
       "for source in (None, Lender(1)):\n"
       R"(    expect("it is refused", raised_by(lambda: $take) is not None, True))"}};
  const auto found = rules.find(rule == 20 ? 19 : rule == 40 ? 39 : rule);
  if (found != rules.end()) return found->second;
  if (rule >= kFirstTableRule || rule == kTableLifetimeRule) {
    throw Unsupported{"it goes through the C exchange table, which a script cannot call"};
  }
  if (rule == 47 || rule == 55)
    throw Unsupported{text("rule {} has no spelling in a script", rule)};
  // The other rules give only notes, so the fault lies in the exchange itself.
  return exports ? "$new" : "source = $x\n$take";
}

// Where they differ from those of an export of NumPy's.
Lines fields_of(const RawDescriptor& forged) {
  const auto numbers = [](const Shape& list, bool is_null) {
    return is_null ? "None" : "[" + listed(list) + "]";
  };
  Lines fields = {
      "shape=" + numbers(forged.shape, forged.null_shape),
      "strides=" + numbers(forged.strides, forged.null_strides),
      text("ndim={}, code={}, bits={}", forged.ndim, forged.type.code, forged.type.bits)};
  const std::pair<bool, std::string> unusual[] = {
      {forged.type.lanes != 1, text("lanes={}", forged.type.lanes)},
      {forged.byte_offset != 0, text("byte_offset={}", forged.byte_offset)},
      {forged.device != 1 || forged.device_id != 0,
       text("device=({}, {})", forged.device, forged.device_id)},
      {!forged.is_legacy, text("version=({}, {})", forged.major, forged.minor)},
      {forged.flags != 0, text("flags={}", forged.flags)},
      {forged.null_data, "data=0"},
      {forged.null_deleter, "deleter=None"},
      {forged.null_context, "context=None"}};
  for (const auto& [applies, field] : unusual) {
    if (applies) fields.push_back(field);
  }
  return fields;
}

}  // namespace

Lines PythonSpeller::probe(const Scene& scene) const {
  const Value consumer = {kNoHandle, Sort::tensor, scene.step.runtime};
  const std::string producer = face(scene.subject);
  return lines_of(filled(probe_for(scene.step.number("rule"), consumer.is_native()),
                         {{"x", producer},
                          {"new", producer + ".__dlpack__(max_version=(1, 3))"},
                          {"take", imported(consumer, "source", scene.step)}}));
}

Lines PythonSpeller::forgery(const Scene& scene) const {
  const RawDescriptor forged(scene.step);
  const Footprint bytes = scene.footprint;
  Lines lines = {text("memory = guarded_bytes({}, {}, {})", bytes.size, scene.step.number("offset"),
                      literal(scene.step.word("guard")))};
  for (const auto& [offset, value] : scene.marks) {
    const DType& dtype = *forged.dtype();
    lines.push_back(text("memory[{}:{}].view({})[0] = {}", bytes.first + offset,
                         bytes.first + offset + dtype.size, python_dtype("numpy", "np", dtype),
                         python_values({&dtype, {}, {value}})));
  }
  if (!forged.is_host_memory()) lines.emplace_back("make_unreadable(memory)");
  lines.push_back(
      text("source = Forged(memory, {}, {})", bytes.first, join(fields_of(forged), ", ")));
  return lines;
}

}  // namespace tensorsan::exporting
