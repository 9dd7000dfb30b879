#include <gtest/gtest.h>

#include "core/messages/messages.hpp"
#include "core/support/error.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

const Signature kRaw = {"dangling-view", {"numpy:share", "torch:resize"}, {"empty", "via-dlpack"}};

TEST(Signatures, CauseCoversFailuresThatInvolveMore) {
  const std::pair<const char*, bool> cases[] = {
      {"dangling-view [numpy:share torch:resize] [empty via-dlpack]", true},
      {"dangling-view [torch:resize] []", true},
      {"dangling-view [torch:resize torch:move] []", false},
      {"dangling-view [torch:resize] [threads]", false},
      {"leak [torch:resize] []", false},
  };
  for (const auto& [cause, covers] : cases) {
    EXPECT_EQ(Signature::from_text(cause).covers(kRaw), covers) << cause;
  }
  EXPECT_TRUE(Signature::from_text("leak [torch:resize] []").covers_step(kRaw));
}

TEST(Signatures, TextRoundTrips) {
  EXPECT_EQ(kRaw.to_text(), "dangling-view [numpy:share torch:resize] [empty via-dlpack]");
  for (const Signature& signature : {kRaw, Signature{}}) {
    EXPECT_EQ(Signature::from_text(signature.to_text()), signature);
  }
  EXPECT_THROW(Signature::from_text("leak [torch:resize]"), InputError);
}

TEST(Messages, HelloRoundTrips) {
  const RuntimeInfo runtime = {"np", "numpy", {find_dtype("int8")}, {"create"}, {"buffer"}};
  const Hello sent = {"importing",
                      "none",
                      "address",
                      {{"numpy", "2.1"}},
                      {{"torch", "absent"}},
                      {{"mine", "mine.so"}},
                      {runtime},
                      "Zen",
                      {"Zen"}};
  const Hello got = decode_hello(encode(sent));
  const auto fields = [](const Hello& hello) {
    const RuntimeInfo& one = hello.runtimes.at(0);
    return std::tie(hello.status, hello.error, hello.sanitizer, hello.versions, hello.skipped,
                    hello.loaded, hello.kernels, hello.kernel_families, one.name, one.library,
                    one.dtypes, one.abilities, one.offers);
  };
  EXPECT_TRUE(fields(got) == fields(sent)) << encode(got);
}

TEST(Messages, JobRoundTripsOnOneLine) {
  const Job sent = {"tensorsan 1\nend\n",
                    true,
                    UINT64_MAX,
                    3,
                    4,
                    {"owners"},
                    {"np"},
                    "pct",
                    400,
                    {kRaw},
                    "gemm",
                    {"corpus"}};
  const Job got = decode_job(encode(sent));
  const auto fields = [](const Job& job) {
    return std::tie(job.program, job.with_history, job.seed, job.first, job.count, job.scenarios,
                    job.favoured, job.scheduler, job.longest, job.avoided, job.fuzz_target,
                    job.corpus);
  };
  EXPECT_TRUE(fields(got) == fields(sent)) << encode(got);
  EXPECT_EQ(encode(sent).find('\n'), std::string::npos);
}

TEST(Messages, OutcomeRoundTrips) {
  const Failure leak = {Kind::leak, kRaw, "title", 4, {{"made", 2, {{"libx.so", 0x12ab}}}}};
  const Outcome sent = {leak,    true,         ProbeResult{RuleVerdict::note, "odd"},
                        "error", {{"a", "b"}}, {{"np:copy", {5, 6}}}};
  const Outcome got = decode_outcome(encode(sent));
  const auto fields = [](const Outcome& outcome) {
    const Failure& failure = outcome.failure.value();
    const Place& place = failure.places.at(0);
    const Tally& tally = outcome.tallies.at("np:copy");
    return std::tie(outcome.must_restart, outcome.probe.value().verdict, outcome.probe->detail,
                    outcome.error, outcome.notes, tally.worked, tally.refused, failure.kind,
                    failure.signature, failure.title, failure.step, place.what, place.role,
                    place.step, place.stack.at(0).module, place.stack.at(0).offset);
  };
  EXPECT_TRUE(fields(got) == fields(sent)) << encode(got);
  EXPECT_FALSE(decode_outcome(encode(Outcome{})).failure);
}

TEST(Messages, BrokenUtf8FromALibraryIsReplaced) {
  Outcome outcome;
  outcome.error = "bad \xff";
  EXPECT_EQ(decode_outcome(encode(outcome)).error, "bad \xef\xbf\xbd");
}

TEST(Strings, PrintableReplacesWhatCouldUpsetATerminal) {
  const std::pair<const char*, const char*> cases[] = {
      {"größe € 😀", "größe € 😀"},
      {"a\tb\nc", "a b c"},
      {"\x1b[2J\x7f", "?[2J?"},
      {"control \xc2\x9b", "control ??"},
      {"overlong \xe0\x80\xaf", "overlong ???"},
      {"surrogate \xed\xa0\x80", "surrogate ???"},
      {"cut \xe2\x82", "cut ??"},
  };
  for (const auto& [raw, shown] : cases) EXPECT_EQ(printable(raw), shown);
  EXPECT_EQ(printable("abc", 3), "abc");
  EXPECT_EQ(printable("ab€d", 3), "ab€...");
}

TEST(Strings, ShellQuoteLeavesOnlyPlainWordsBare) {
  const std::pair<const char*, const char*> cases[] = {
      {"--out=a/b.c", "--out=a/b.c"}, {"", "''"},   {"a b", "'a b'"},
      {"$HOME", "'$HOME'"},           {"~", "'~'"}, {"*", "'*'"},
      {"it's", R"('it'\''s')"},
  };
  for (const auto& [word, quoted] : cases) EXPECT_EQ(shell_quote(word), quoted);
}

}  // namespace
}  // namespace tensorsan
