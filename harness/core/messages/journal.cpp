#include "core/messages/journal.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/program/program.hpp"
#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::hunt {
namespace {

using Json = nlohmann::json;

std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json json_of(const Event& event) {
  Json json = {{"action", kActionNames[int(event.action)]}};
  if (event.point > 0 || !event.line.empty()) {
    json.update({{"line", event.line}, {"point", event.point}});
  }
  return json;
}

Event event_from(const Json& json) {
  const std::string name = json.at("action");
  const auto action = find_name<Action>(kActionNames, name);
  if (!action) throw InputError(text("unknown action `{}`", printable(name, 40)));
  return {*action, json.value("line", ""), json.value("point", uint64_t{0})};
}

Json json_of(const Place& place) {
  Json stack = Json::array();
  for (const Frame& frame : place.stack) {
    stack.push_back({frame.module, frame.offset, frame.function, frame.source});
  }
  return {{"what", place.what}, {"stack", stack}};
}

Place place_from(const Json& json) {
  Place place(json.at("what").get<std::string>());
  for (const Json& frame : json.at("stack")) {
    place.stack.push_back({frame.at(0), frame.at(1), frame.at(2), frame.at(3)});
  }
  return place;
}

Json json_of(const Failure& failure) {
  Json places = Json::array();
  for (const Place& place : failure.places) places.push_back(json_of(place));
  return {{"kind", failure.kind},
          {"signature", failure.signature.to_text()},
          {"title", failure.title},
          {"access", failure.access},
          {"places", places}};
}

Failure failure_from(const Json& json) {
  Failure failure = {json.at("kind"), Signature::from_text(json.at("signature").get<std::string>()),
                     json.at("title")};
  failure.access = json.at("access");
  for (const Json& place : json.at("places")) failure.places.push_back(place_from(place));
  return failure;
}

Json json_of(const Plan& plan) {
  Json json = {{"seed", plan.seed}};
  if (plan.is_thorough) json["thorough"] = true;
  if (plan.stops_in_debugger) json["debugger"] = true;
  if (plan.asks_first) json["asks"] = true;
  if (const auto& guards = plan.guards) {
    json["guards"] = {
        {"before", guards->is_before}, {"flush", guards->is_flush}, {"fill", guards->fill}};
    if (!guards->line.empty()) json["guards"]["line"] = guards->line;
    if (const auto& suspects = guards->suspects)
      json["guards"]["suspects"] = {suspects->first, suspects->last, suspects->other_fill};
  }
  if (plan.events) {
    json["events"] = Json::array();
    for (const Event& event : *plan.events) json["events"].push_back(json_of(event));
  }
  return json;
}

Plan plan_from(const Json& json) {
  Plan plan = {json.at("seed"), json.value("thorough", false), {}, json.value("debugger", false)};
  plan.asks_first = json.value("asks", false);
  if (json.contains("guards")) {
    const Json& guards = json["guards"];
    plan.guards = {guards.at("before"), guards.at("flush"), guards.at("fill"),
                   guards.value("line", "")};
    if (const auto suspects = guards.find("suspects"); suspects != guards.end())
      plan.guards->suspects = {suspects->at(0), suspects->at(1), suspects->at(2)};
  }
  if (json.contains("events")) {
    plan.events.emplace();
    for (const Json& event : json["events"]) plan.events->push_back(event_from(event));
  }
  return plan;
}

}  // namespace

bool Plan::includes(Action action) const {
  if (events) return std::ranges::count(*events, action, &Event::action) > 0;
  // Some failures need the threads at full speed.
  return action != Action::jitter || seed % 4 != 0;
}

std::string answer_file(int process, int question) {
  return text("/answer-{}-{}", process, question);
}

bool is_installed(std::string_view file) {
  constexpr std::string_view kMarks[] = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                         "/lib64/python3",  "<frozen ",        "<shim>"};
  // The script that starts an installed program, such as bin/pytest.
  const size_t launcher = file.rfind("/bin/");
  if (launcher != file.npos && file.find_first_of("./", launcher + 5) == file.npos) return true;
  return std::ranges::any_of(kMarks, [&](auto mark) { return file.find(mark) != file.npos; });
}

Counters* map_counters(const std::string& folder) {
  const Descriptor file(open((folder + kCountersFile).c_str(), O_RDWR | O_CLOEXEC));
  void* memory = mmap(nullptr, sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  return memory == MAP_FAILED ? nullptr : static_cast<Counters*>(memory);
}

std::string encode(const Plan& plan) { return dump(json_of(plan)); }

std::string encode(const Record& record) {
  Json json = {{"process", record.process},
               {"done", record.is_done},
               {"notes", record.notes},
               {"versions", record.versions}};
  if (record.question != 0) json["question"] = record.question;
  if (record.thread) json["thread"] = json_of(*record.thread);
  if (record.needs_asan) json["asan"] = *record.needs_asan;
  if (record.suspect) json["suspect"] = *record.suspect;
  if (record.suspect_made) json["suspect_made"] = json_of(*record.suspect_made);
  if (record.event) json["event"] = json_of(*record.event);
  if (record.failure) json["failure"] = json_of(*record.failure);
  return dump(json);
}

std::string encode(const Recipe& recipe, const std::string& summary) {
  Json json = json_of(recipe.plan);
  json.update({{"format", kRecipeFormat},
               {"about", summary},
               {"command", recipe.command},
               {"directory", recipe.directory},
               {"sanitizer", recipe.sanitizer}});
  if (!recipe.runtime.empty()) json["runtime"] = recipe.runtime;
  if (!recipe.passed_over.empty()) json["passed_over"] = recipe.passed_over;
  if (recipe.is_plain) json["plain"] = true;
  return dump(json, 2);
}

Plan decode_plan(const std::string& json) { return plan_from(Json::parse(json)); }

std::optional<Record> decode_record(std::string_view line) {
  try {
    const Json json = Json::parse(line);
    Record record = {.is_done = json.at("done"),
                     .notes = json.at("notes"),
                     .versions = json.at("versions"),
                     .process = json.at("process")};
    record.question = json.value("question", 0);
    if (json.contains("thread")) record.thread = place_from(json["thread"]);
    if (json.contains("asan")) record.needs_asan = json["asan"].get<std::string>();
    if (json.contains("suspect")) record.suspect = json["suspect"].get<uint32_t>();
    if (json.contains("suspect_made")) record.suspect_made = place_from(json["suspect_made"]);
    if (json.contains("event")) record.event = event_from(json["event"]);
    if (json.contains("failure")) record.failure = failure_from(json["failure"]);
    return record;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

Recipe decode_recipe(const std::string& content) {
  try {
    const Json json = Json::parse(content);
    if (json.at("format") != kRecipeFormat) {
      throw InputError(text("it has format {}, and this tensorsan reads format {}",
                            printable(json["format"].dump(), 20), kRecipeFormat));
    }
    Recipe recipe = {json.at("command"), json.at("directory"), json.at("sanitizer"),
                     plan_from(json)};
    recipe.runtime = json.value("runtime", "");
    recipe.passed_over = json.value("passed_over", std::vector<std::string>());
    recipe.is_plain = json.value("plain", false);
    if (recipe.command.empty()) throw InputError("its command is empty");
    if (!contains(kSanitizerNames, recipe.sanitizer)) {
      throw InputError(text("unknown sanitizer `{}`", printable(recipe.sanitizer, 40)));
    }
    return recipe;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw InputError(printable(reason.substr(reason.find(' ') + 1), 200));
  }
}

}  // namespace tensorsan::hunt
