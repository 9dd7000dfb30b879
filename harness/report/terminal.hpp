#pragma once

#include <string>

#include "supervisor/finding.hpp"

// What a person reads. Results go to stdout; status and the progress line go to stderr.
namespace tensorsan::terminal {

void print(const std::string& lines);
void print_status(const std::string& status);
void print_environment(const Hello& environment);
// Redraws one line, if stderr is a terminal.
void show_progress(const Summary& summary);
void print_rules(const std::vector<RuleResult>& rules);
void print_finding(const Finding& finding, const std::string& replay_command);
// Its two halves, for a hunt, which measures the rate long after it knows the story.
void print_story(const Finding& finding);
void print_rate(const Finding& finding, const std::string& replay_command);
void print_hunt_summary(const Summary& summary, const std::string& report_path);
void print_summary(const Summary& summary, const std::string& report_path);

}  // namespace tensorsan::terminal
