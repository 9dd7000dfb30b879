#include "supervisor/campaigns/calls/recordings.hpp"

#include <sys/wait.h>

#include <csignal>
#include <fstream>

#include "core/messages/channel.hpp"
#include "core/support/clock.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/processes/output_capture.hpp"
#include "supervisor/processes/process.hpp"
#include "supervisor/report/json.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan::calls {
namespace {

namespace fs = std::filesystem;

constexpr int kIndexFormat = 1;
constexpr size_t kLargestIndex = size_t{64} << 20;
// Beyond the bound on the examples: for importing the package, and for storing what was recorded.
constexpr double kOverheadSeconds = 600;
constexpr double kSecondsToStop = 10;

// Returns once the recorder says that it is done. Throws InputError otherwise.
void await_recorder(pid_t recorder, Channel& channel, OutputCapture& log, const Sources& sources,
                    double seconds) {
  const Stopwatch clock;
  std::optional<Stopwatch> since_stopped;
  while (!channel.is_closed() && (!since_stopped || since_stopped->seconds() < kSecondsToStop)) {
    if (!since_stopped && (is_interrupted() || clock.seconds() > seconds + kOverheadSeconds)) {
      kill(recorder, SIGTERM);
      since_stopped.emplace();
    }
    const auto line = channel.receive(200);
    const Json message = line ? Json::parse(*line, nullptr, false) : Json();
    if (message.contains("done")) return;
    if (message.contains("error"))
      throw InputError(printable(message["error"].get<std::string>(), 2000));
    if (message.contains("status"))
      terminal::print_status(printable(message["status"].get<std::string>()));
  }
  const std::string output = log.contents();
  throw InputError(
      text("the interpreter {} while it was importing or recording {}: {}",
           since_stopped ? "hung" : "died", printable(sources.module),
           printable(trim(output.substr(output.size() - std::min<size_t>(output.size(), 400))))));
}

RecordingIndex load_index(const fs::path& folder, const std::string& module) try {
  const Json stored = Json::parse(read_file(folder / "index.json", kLargestIndex));
  if (stored.at("format") != kIndexFormat)
    throw InputError(text("{} needs a newer tensorsan", folder.string()));
  using Names = std::vector<std::string>;
  return {.file = folder / "calls.jsonl",
          .functions = stored.at("functions").get<std::map<std::string, std::vector<uint64_t>>>(),
          .imports = {{module}, stored.at("imports").get<Names>(), stored.at("paths").get<Names>()},
          .public_functions = stored.at("public").get<Names>(),
          .unrecorded = stored.at("unrecorded").get<std::map<std::string, std::string>>(),
          .notes = stored.at("notes").get<Names>(),
          .examples_run = stored.at("examples").at("run").get<int>(),
          .examples_left = stored.at("examples").at("left").get<int>()};
} catch (const Json::exception& error) {
  throw InputError(text("{} is damaged; remove it to record again: {}", folder.string(),
                        printable(error.what())));
}

}  // namespace

std::string RecordingIndex::read_recording(uint64_t offset) const {
  std::ifstream stream(file);
  std::string line;
  std::getline(stream.seekg(std::streamoff(offset)), line);
  return line;
}

RecordingIndex record(const Sources& sources, const fs::path& folder, const std::string& python,
                      double seconds, int jobs) {
  const fs::path whole = fs::absolute(folder);
  Json request = {{"module", sources.module}, {"sources", Json::array()}, {"only", sources.only},
                  {"folder", whole.string()}, {"seconds", seconds},       {"jobs", jobs}};
  for (const std::string& path : sources.paths)
    request["sources"].push_back(fs::absolute(path).string());
  // The examples run as they would without us.
  Launch launch = {{launch_for({python, Sanitizer::none}).arguments[0], "-B",
                    library_folder() / "python/record_main.py", request.dump()},
                   {}};
  for (char** variable = environ; *variable != nullptr; ++variable)
    launch.environment.emplace_back(*variable);
  auto [ours, theirs] = Channel::socket_pair();
  OutputCapture log;
  const pid_t recorder =
      spawn(launch, {.output = log.descriptor(), .socket = Descriptor(std::move(theirs)).get()});
  const std::shared_ptr<void> end_recorder(nullptr, [&](void*) {
    kill(-recorder, SIGKILL);
    kill(recorder, SIGKILL);
    waitpid(recorder, nullptr, 0);
  });
  Channel channel(std::move(ours));
  await_recorder(recorder, channel, log, sources, seconds);
  return load_index(whole, sources.module);
}

}  // namespace tensorsan::calls
