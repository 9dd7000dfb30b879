#include "worker/calls/recordings.hpp"

#include <fstream>
#include <map>

#include "core/support/error.hpp"
#include "core/support/format.hpp"

namespace tensorsan::calls {
namespace {

// By id. Never destroyed: the interpreter may have ended by then.
auto& loaded = *new std::map<std::string, LoadedRecording>;

py::Ref python_strings(const std::vector<std::string>& strings) {
  py::Ref list = py::Ref::own(PyList_New(0));
  for (const std::string& string : strings) PyList_Append(list.get(), py::wrap(string).get());
  return list;
}

std::string parameters_of(const RecordedCall& call, const Recording& recording) {
  std::string names;
  for (const int slot : call.arrays) names += text("a{}, ", slot);
  for (const int earlier : call.results) names += text("r{}, ", earlier);
  for (size_t i = 0; i < call.integers.size(); ++i) names += text("n{}, ", i);
  for (size_t i = 0; i < recording.objects.size(); ++i) names += text("c{}, ", i);
  return names;
}

LoadedRecording& compile(Recording recording) {
  const auto [entry, is_new] = loaded.try_emplace(recording.id);
  LoadedRecording& made = entry->second;
  if (!is_new) return made;
  static_cast<Recording&>(made) = std::move(recording);
  for (const RecordedCall& call : made.calls) {
    made.sites.push_back(text("{}:{}", package_of(call.function), call.function));
  }
  try {
    const py::Ref names = python_helper("replay", "import_all")(python_strings(made.imports),
                                                                python_strings(made.paths));
    for (const RecordedCall& call : made.calls) {
      made.functions.push_back(
          python_helper("replay", "compile_call")(call.source, parameters_of(call, made), names));
    }
  } catch (const Refusal& refusal) {
    made.obstacle = text("its recording does not load here: {}: {}", refusal.type, refusal.message);
  }
  return made;
}

}  // namespace

LoadedRecording& load_recording(const std::string& file, uint64_t offset) {
  static auto& by_offset = *new std::map<uint64_t, LoadedRecording*>;
  LoadedRecording*& known = by_offset[offset];
  if (known != nullptr) return *known;
  std::ifstream stream(file);
  std::string line;
  if (!std::getline(stream.seekg(std::streamoff(offset)), line)) {
    throw InputError(text("{} is cut short; remove its folder to record again", file));
  }
  return *(known = &compile(parse_recording(line)));
}

LoadedRecording& recording_for(const Program& program) {
  const auto found = loaded.find(program.recording);
  return program.recording_json.empty() && found != loaded.end() ? found->second
                                                                 : compile(recording_of(program));
}

py::Ref python_helper(const char* module, std::string_view name) {
  return py::Ref::own(PyImport_ImportModule(text("tensorsan.calls.{}", module).c_str()))
      .attribute(name);
}

}  // namespace tensorsan::calls
