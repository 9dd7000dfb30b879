#include "supervisor/campaigns/gate.hpp"

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/gate_replays.hpp"
#include "supervisor/campaigns/run.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

constexpr double kGateSeconds = 60;

Budget share_of(Budget whole, size_t parts) {
  if (whole.seconds) *whole.seconds /= double(parts);
  if (whole.programs) whole.programs = std::max<uint64_t>(*whole.programs / parts, 1);
  return whole;
}

// One target that cannot be tested does not keep the others from it.
void search_each(const std::vector<Campaign>& campaigns, SearchSettings each, Recorder& recorder) {
  each.budget = share_of(each.budget.or_seconds(kGateSeconds), campaigns.size());
  for (const Campaign& campaign : campaigns) {
    if (is_interrupted()) {
      recorder.add_gap(Gap::Kind::cut_short, campaign.name,
                       "the gate was interrupted before it began");
      continue;
    }
    if (each.fail_fast && recorder.summary.has_new_finding()) {
      recorder.skip(campaign.name, "--fail-fast ended the gate before it");
      continue;
    }
    terminal::print("\n== " + printable(campaign.name));
    try {
      run_part(campaign, each, recorder);
    } catch (const InputError& error) {
      if (!is_interrupted()) recorder.add_gap(Gap::Kind::bad_input, campaign.name, error.what());
    }
    if (is_interrupted())
      recorder.add_gap(Gap::Kind::cut_short, campaign.name,
                       "the gate was interrupted before it ended");
  }
}

}  // namespace

Status run_gate(const GatePlan& plan) {
  const Targets& targets = plan.targets;
  std::vector<Campaign> runs;
  if (targets.wants_scenarios())
    runs.push_back(campaign_for(RunPlan{targets.scenarios, targets.libraries}));
  const std::vector<Campaign> campaigns = campaigns_for(targets, std::move(runs));
  const std::string& baseline = plan.destination.baseline;
  GateReplays replays(plan, baseline.empty() ? Baseline() : load_baseline(baseline));
  check_environment(plan.settings.environment);
  Recorder recorder(plan.destination, plan.settings);
  recorder.print_seed();
  return recorder.record([&] {
    replays.run(recorder);
    search_each(campaigns, plan.settings, recorder);
  });
}

}  // namespace tensorsan
