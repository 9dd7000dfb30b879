#include <gtest/gtest.h>

#include "core/support/format.hpp"
#include "supervisor/processes/log_parser.hpp"

namespace tensorsan {
namespace {

// Unsymbolised, as workers print them.
constexpr std::string_view kAsanLog = R"(a library's own output
=================================================================
==41==ERROR: AddressSanitizer: heap-use-after-free on address 0x502000000010 at pc 0x7f10 bp 0x7ffc sp 0x7ff8
READ of size 4 at 0x502000000010 thread T0
    #0 0x7f0000001234  (/lib/libasan.so+0x1234) (BuildId: 5e1f)

SUMMARY: AddressSanitizer: heap-use-after-free (/lib/libasan.so+0x1234)
tensorsan-place: 3 used
    #0 (/lib/libx.so+0x12ab)
    #1 (/lib/old (2)/liby.so+0xff)
tensorsan-place: 1 freed
    #0 (/lib/libx.so+0x40)
)";

constexpr std::string_view kTsanLog = R"(==================
WARNING: ThreadSanitizer: data race (pid=41)
  Read of size 8 at 0x720400000010 by thread T1 (mutexes: write M0):
    #0 <null> <null> (libx.so+0x12ab) (BuildId: 5e1f)

  Previous write of size 8 at 0x720400000010 by main thread:
    #0 <null> <null> (liby.so+0x40) (BuildId: 77c0)

  Location is heap block of size 16 at 0x720400000010 allocated by main thread:
    #0 <null> <null> (libtsan.so+0x99) (BuildId: 90aa)

SUMMARY: ThreadSanitizer: data race (libx.so+0x12ab)
)";

std::string story_of(const Failure& failure) {
  std::string story;
  for (const Place& place : failure.places) {
    story += text("{} in {}:", place.what, place.step);
    for (const Frame& frame : place.stack) story += text(" {}+{:x}", frame.module, frame.offset);
    story += "\n";
  }
  return story;
}

TEST(LogParser, ReadsAnAsanReportAndTheWorkersPlaces) {
  const Failure failure = parse_crash_log(kAsanLog).value();
  EXPECT_EQ(failure.kind, Kind::use_after_free);
  EXPECT_EQ(failure.title, "ASan reported heap-use-after-free");
  EXPECT_EQ(failure.log, kAsanLog);
  EXPECT_EQ(failure.access, Access::read);
  EXPECT_EQ(story_of(failure),
            "used in 3: /lib/libx.so+12ab /lib/old (2)/liby.so+ff\nfreed in 1: /lib/libx.so+40\n");
}

TEST(LogParser, ReadsBothSidesOfARace) {
  const Failure failure = parse_crash_log(kTsanLog).value();
  EXPECT_EQ(failure.kind, Kind::data_race);
  EXPECT_EQ(failure.signature.check, "data-race");
  EXPECT_EQ(story_of(failure), "read in -1: libx.so+12ab\nprevious write in -1: liby.so+40\n");
}

TEST(LogParser, ClassifiesHeadlines) {
  const std::string asan = "==41==ERROR: AddressSanitizer: ";
  const std::tuple<std::string, Kind, const char*> cases[] = {
      {asan + "heap-buffer-overflow on address 0x50", Kind::out_of_bounds, "heap-buffer-overflow"},
      {asan + "negative-size-param: (size=-4)", Kind::out_of_bounds, "negative-size-param"},
      {asan + "attempting double-free on 0x50 in thread T0:", Kind::double_free, "double-free"},
      {asan + "attempting free on address which was not malloc()-ed: 0x50", Kind::double_free,
       "bad-free"},
      {asan + "memcpy-param-overlap: memory ranges", Kind::undefined_behavior,
       "memcpy-param-overlap"},
      {"tensorsan-fault: out-of-bounds guard-page[] read", Kind::out_of_bounds, "guard-page"},
      {asan + "SEGV on unknown address 0x000000000000", Kind::crash, "SEGV"},
      {"WARNING: ThreadSanitizer: heap-use-after-free (pid=41)", Kind::use_after_free,
       "heap-use-after-free"},
      {"x.cpp:7:12: runtime error: load of misaligned address 0x51", Kind::undefined_behavior,
       "ubsan"},
      {"tensorsan-fault: out-of-bounds guard-page read past the end", Kind::out_of_bounds,
       "guard-page"},
  };
  for (const auto& [line, kind, check] : cases) {
    const Failure failure = parse_crash_log("noise\n" + line + "\n").value_or(Failure{});
    EXPECT_EQ(failure.kind, kind) << line;
    EXPECT_EQ(failure.signature.check, check) << line;
  }
}

TEST(LogParser, AnAbortTakesTheLastWordsBeforeIt) {
  const auto failure = parse_crash_log(
      "terminate called after throwing an instance of 'c10::Error'\n"
      "  what():  bad stride\n\n"
      "tensorsan-fault: crash abort the process aborted\n");
  EXPECT_EQ(failure.value().title, "the process aborted: what():  bad stride");
}

TEST(LogParser, OrdinaryOutputIsNoFailure) {
  for (const char* log : {"", "RuntimeError: no\n", "#0 (x+0x1)\n", "tensorsan-fault: use-af"}) {
    EXPECT_FALSE(parse_crash_log(log)) << log;
  }
}

}  // namespace
}  // namespace tensorsan
