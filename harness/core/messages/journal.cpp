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
  if (event.point > 0) json.update({{"line", event.line}, {"point", event.point}});
  return json;
}

Event event_from(const Json& json) {
  const std::string name = json.at("action");
  const auto action = find_name<Action>(kActionNames, name);
  if (!action) throw InputError(text("unknown action `{}`", printable(name, 40)));
  return {*action, json.value("line", ""), json.value("point", uint64_t{0})};
}

Json json_of(const Failure& failure) {
  Json places = Json::array();
  for (const Place& place : failure.places) {
    Json stack = Json::array();
    for (const Frame& frame : place.stack) {
      stack.push_back({frame.module, frame.offset, frame.function, frame.source});
    }
    places.push_back({{"what", place.what}, {"stack", stack}});
  }
  return {{"kind", failure.kind},
          {"signature", failure.signature.to_text()},
          {"title", failure.title},
          {"places", places}};
}

Failure failure_from(const Json& json) {
  Failure failure = {json.at("kind"), Signature::from_text(json.at("signature").get<std::string>()),
                     json.at("title")};
  for (const Json& place : json.at("places")) {
    failure.places.push_back({place.at("what").get<std::string>()});
    for (const Json& frame : place.at("stack")) {
      failure.places.back().stack.push_back({frame.at(0), frame.at(1), frame.at(2), frame.at(3)});
    }
  }
  return failure;
}

Json json_of(const Plan& plan) {
  Json json = {{"seed", plan.seed}};
  if (plan.is_thorough) json["thorough"] = true;
  if (plan.stops_in_debugger) json["debugger"] = true;
  if (plan.events) {
    json["events"] = Json::array();
    for (const Event& event : *plan.events) json["events"].push_back(json_of(event));
  }
  return json;
}

Plan plan_from(const Json& json) {
  Plan plan = {json.at("seed"), json.value("thorough", false), {}, json.value("debugger", false)};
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
