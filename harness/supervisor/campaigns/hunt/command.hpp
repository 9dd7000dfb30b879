#pragma once

#include "core/messages/journal.hpp"
#include "supervisor/processes/installation.hpp"

namespace tensorsan::hunt {

// The user's command, with its program found on PATH. `python`, if given, replaces a leading
// `python`; so does our own interpreter where there is no other. Throws InputError.
std::vector<std::string> resolve_command(std::vector<std::string> words, const std::string& python);

// Exactly as the user would start it.
Launch plain_launch(const Recipe& recipe);
// With the sanitizer and the agent, which will talk to us through `folder`.
Launch watched_launch(const Recipe& recipe, const std::string& folder);
Launch under_debugger(const Launch& watched);

inline constexpr const char* kSanitizerLog = "sanitizer";

}  // namespace tensorsan::hunt
