#include "supervisor/campaigns/hunt/command.hpp"

#include <unistd.h>

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::hunt {
namespace {

namespace fs = std::filesystem;
using Variables = std::map<std::string, std::string>;

// The rest of a worker's environment, such as its thread counts, would change the user's program.
constexpr const char* kTakenFromWorkers[] = {"LD_PRELOAD",    "LD_LIBRARY_PATH",
                                             "ASAN_OPTIONS",  "TSAN_OPTIONS",
                                             "UBSAN_OPTIONS", "ARROW_DEFAULT_MEMORY_POOL"};
// Nobody looks at freed memory between steps here, so it has to stay freed for longer.
// The agent poisons freed blocks itself, and ASan must not fill them over that. The CUDA driver
// maps its memory where ASan would keep a gap.
constexpr std::string_view kAddressOptions =
    ":verify_asan_link_order=0:quarantine_size_mb=64:max_malloc_fill_size=0:max_free_fill_size=0"
    ":allocator_release_to_os_interval_ms=-1:detect_container_overflow=0:protect_shadow_gap=0";

Variables variables_of(const std::vector<std::string>& entries) {
  Variables variables;
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    if (equals != entry.npos) variables[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  return variables;
}

std::vector<std::string> own_environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

// Empty if there is no such program.
std::string find_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  const bool is_searched = name.find('/') == name.npos && path != nullptr;
  for (const std::string_view folder : split(is_searched ? path : "", ":")) {
    const fs::path found = fs::path(folder) / name;
    std::error_code unreadable;
    if (fs::is_regular_file(found, unreadable) && access(found.c_str(), X_OK) == 0) {
      return fs::absolute(found).lexically_normal();
    }
  }
  return {};
}

bool is_named(const std::string& program, std::string_view name) {
  return fs::path(program).filename().string().starts_with(name);
}

// A second runtime beside the program's own would refuse to start.
bool brings_sanitizer(const std::string& program) {
  static std::map<std::string, bool> answers;  // An interpreter is a large file.
  if (!answers.contains(program)) {
    const std::string image = read_file_or_nothing(program);
    answers[program] = image.starts_with("\177ELF") && (image.find("__asan_init") != image.npos ||
                                                        image.find("__tsan_init") != image.npos);
  }
  return answers[program];
}

// The loader splits its list at blanks and colons, so such a folder goes on the search path.
std::string preloadable(const fs::path& library, Variables& variables) {
  const std::string folder = library.parent_path();
  if (folder.find_first_of(" :") == folder.npos) return library;
  std::string& folders = variables["LD_LIBRARY_PATH"];
  folders += (folders.empty() ? "" : ":") + folder;
  return library.filename();
}

}  // namespace

std::vector<std::string> resolve_command(std::vector<std::string> words,
                                         const std::string& python) {
  std::string program = find_program(words[0]);
  const bool is_python = is_named(words[0], "python");
  if (!python.empty() && !is_python) {
    throw InputError("--python needs a command that starts with `python`");
  }
  if (!python.empty() || (program.empty() && (words[0] == "python" || words[0] == "python3"))) {
    program = launch_for({python, Sanitizer::none}).arguments[0];
  }
  if (program.empty()) {
    throw InputError(text("cannot run `{}`: there is no such program, or it is not executable{}",
                          printable(words[0]),
                          words[0].ends_with(".py") ? "; put `python` before it" : ""));
  }
  words[0] = program;
  return words;
}

Launch plain_launch(const Recipe& recipe) { return {recipe.command, own_environment()}; }

Launch watched_launch(const Recipe& recipe, const std::string& folder) {
  const std::string& program = recipe.command[0];
  const bool has_own = brings_sanitizer(program);
  const Sanitizer sanitizer = has_own || !recipe.runtime.empty()
                                  ? Sanitizer::none
                                  : *find_name<Sanitizer>(kSanitizerNames, recipe.sanitizer);
  Variables variables = variables_of(own_environment());
  const Variables workers = variables_of(launch_for({program, sanitizer}).environment);
  for (const char* name : kTakenFromWorkers) {
    if (workers.contains(name)) variables[name] = workers.at(name);
  }
  variables.erase("PYTHONMALLOC");
  variables[kFolderVariable] = folder;
  variables["JULIA_PROBE_LIBSTDCXX"] = "0";
  // The agent comes after the sanitizer, whose interceptors then call ours.
  std::string& preloaded = variables["LD_PRELOAD"];
  if (!has_own && !recipe.runtime.empty())
    preloaded = preloadable(recipe.runtime, variables) + " " + preloaded;
  if (!has_own)
    preloaded =
        preloadable(library_folder() / "libtensorsan_deepbind.so", variables) + " " + preloaded;
  preloaded += " " + preloadable(library_folder() / "libtensorsan_hunt.so", variables);
  variables["ASAN_OPTIONS"] += kAddressOptions;
  // In Python the agent keeps the script's line for each free, which says more and costs less.
  // Code that is built with ASan has the frame pointers that its stacks need.
  if (!is_named(program, "py") || !recipe.plan.guards)
    variables["ASAN_OPTIONS"] += ":malloc_context_size=12";
  for (const char* options : {"ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"}) {
    // The last setting of an option holds. The hunt must find the log, and names its frames itself.
    if (const char* users = std::getenv(options)) variables[options] += text(":{}", users);
    variables[options] += text(":symbolize=0:log_path='{}/{}'", folder, kSanitizerLog);
  }

  Launch launch = {recipe.command, {}};
  for (const auto& [name, value] : variables) launch.environment.push_back(name + "=" + value);
  return launch;
}

// gdb itself must not be preloaded, so `env` sets the variables and gdb follows its exec. The agent
// judges each fault, and stops at a trap if it is a failure.
Launch under_debugger(const Launch& watched) {
  Launch launch = {{find_program("gdb"), "-q", "-ex", "handle SIGSEGV nostop noprint", "-ex", "run",
                    "--args", find_program("env")},
                   own_environment()};
  if (launch.arguments[0].empty()) throw InputError("--gdb needs gdb on PATH");
  for (const std::string& entry : watched.environment) {
    if (!contains(launch.environment, entry)) launch.arguments.push_back(entry);
  }
  launch.arguments.insert(launch.arguments.end(), watched.arguments.begin(),
                          watched.arguments.end());
  return launch;
}

}  // namespace tensorsan::hunt
