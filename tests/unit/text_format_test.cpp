#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>

#include "core/program/printer.hpp"
#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "programs.hpp"

namespace tensorsan {
namespace {

constexpr std::string_view kClean = R"(tensorsan 1
with plugins/lib#2.so
sanitizer thread
schedule pct seed=7 depth=2
t0 = create numpy shape=2x3 dtype=int32 fill=9
t1 = share t0 to=torch via=buffer on=python1 gc=2 fail=each switch=0:main,3:native1
t2 = callback
collect generation=1 in=t2
drop t1 how=nogil
end
)";

std::string replaced(std::string_view listing, char old, std::string_view with) {
  std::string result;
  for (const char& c : listing) result += c == old ? with : std::string_view(&c, 1);
  return result;
}

std::string repeated(std::string_view piece, size_t count) {
  return replaced(std::string(count, '*'), '*', piece);
}

template <typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

void expect_rejected(std::string_view listing, size_t line, std::string_view cause) {
  const std::string error = error_of([&] { parse_program(listing, "case"); });
  EXPECT_TRUE(error.starts_with(text("case: line {}: ", line)) && error.find(cause) != error.npos)
      << "wanted line " << line << " and \"" << cause << "\", got: " << error;
}

TEST(TextFormat, ReadsEveryField) {
  const Program program = parse_program(kClean);
  EXPECT_EQ(program.libraries, std::vector<std::string>{"plugins/lib#2.so"});
  EXPECT_EQ(program.sanitizer, Sanitizer::thread);
  EXPECT_EQ(program.schedule, (Schedule{Scheduler::pct, 7, 2}));
  ASSERT_EQ(program.steps.size(), 5U);
  EXPECT_EQ(program.steps[0].shape, (Shape{2, 3}));
  EXPECT_EQ(program.steps[0].dtype().name, "int32");
  const Step& share = program.steps[1];
  EXPECT_EQ(share.runtime, "torch");
  EXPECT_EQ(share.thread, Thread::python1);
  EXPECT_EQ(share.collect_at, 2);
  EXPECT_EQ(share.fail_allocation, kEveryAllocation);
  EXPECT_EQ(share.switches, (std::vector<Switch>{{0, Thread::main}, {3, Thread::native1}}));
  EXPECT_EQ(program.steps[3].body_of, 2);
  EXPECT_EQ(to_text(program), kClean);
}

TEST(TextFormat, GeneratedProgramsRoundTrip) {
  for (const Scenario& scenario : all_scenarios()) {
    const Mix mix = mix_of(scenario);
    for (uint64_t index = 0; index < 300; ++index) {
      const Program program = generate(mix, 1, index);
      const std::string listing = to_text(program);
      SCOPED_TRACE(text("{} {}\n{}", scenario.name, index, listing));
      ASSERT_TRUE(parse_program(listing) == program);
    }
  }
}

TEST(TextFormat, UntidyFilesReadLikeTheCleanOne) {
  const std::pair<const char*, std::string> cases[] = {
      {"CRLF", replaced(kClean, '\n', "\r\n")},
      {"CR", replaced(kClean, '\n', "\r")},
      {"BOM", "\xef\xbb\xbf" + std::string(kClean)},
      {"tabs", replaced(kClean, ' ', "\t \t")},
      {"blank lines and indents", "\n" + replaced(kClean, '\n', " \n\n\t\n  ")},
      {"comments", "# größe\n" + replaced(kClean, '\n', " # a=b\n#end\n")},
      {"no last newline", std::string(kClean.substr(0, kClean.size() - 1))},
  };
  for (const auto& [name, listing] : cases) {
    EXPECT_EQ(to_text(parse_program(listing)), kClean) << name;
  }
}

TEST(TextFormat, BadStepsNameTheLineAndTheCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"explode t0", "unknown operation `explode`"},
      {"t4 =", "expected an operation"},
      {"x = copy t0", "expected a handle"},
      {"t10000 = copy t0", "from t0 to t9999"},
      {"t0 = copy t0", "t0 is defined twice"},
      {"copy t0", "write `tN = copy"},
      {"t4 = read t0", "gives no result"},
      {"read", "takes 1 handle"},
      {"read t9", "t9 is not defined"},
      {"read t2", "t2 was dropped"},
      {"read t1", "t1 is a callback, not a tensor"},
      {"read t0 list", "expected name=value"},
      {"read t0 as=list as=text", "`as` is given twice"},
      {"read t0 as=json", "use one of list, text"},
      {"read t0 colour=red", "no argument `colour`"},
      {"write t0 value=101", "from 0 to 100"},
      {"write t0 value=-1", "from 0 to 100"},
      {"write t0 value=1.5", "whole number"},
      {"write t0 value=99999999999999999999", "whole number"},
      {"t4 = create", "needs a runtime"},
      {"t4 = create a/b", "name of a runtime"},
      {"t4 = share t0", "to=RUNTIME"},
      {"t4 = create numpy shape=2x", "each extent"},
      {"t4 = create numpy shape=0x256x257", "more than 65536 elements"},
      {"t4 = create numpy shape=2" + repeated("x65536", 8), "more than 65536 elements"},
      {"t4 = create numpy shape=1" + repeated("x1", kMaxRank), "more than 64 axes"},
      {"read t0 on=gpu", "unknown thread `gpu`"},
      {"read t0 switch=3", "POINT:THREAD"},
      {"read t0 in=t1 on=python1", "takes no on="},
      {"fork on=native1", "runs on the main thread"},
      {"with", "needs a module or a file"},
      {"sanitizer memory", "unknown sanitizer `memory`"},
      {"repeat", "needs one number"},
      {"repeat 0", "repeat"},
      {"schedule", "needs one of"},
      {"schedule pct speed=1", "takes seed and depth"},
      {std::string("read\0t0", 7), "binary data"},
      {std::string(kMaxLineBytes + 1, '#'), "longer than 4096 bytes"},
  };
  const std::string opening = "t0 = create numpy\nt1 = callback\nt2 = copy t0\ndrop t2\n";
  for (const auto& [step, cause] : cases)
    expect_rejected(listing_of(opening + step + "\n"), 6, cause);
}

TEST(TextFormat, BadFilesNameTheLineAndTheCause) {
  expect_rejected("", 1, "empty");
  expect_rejected("# note\ncollect\nend\n", 2, "starts with `tensorsan 1`");
  expect_rejected("tensorsan 3\ncollect\nend\n", 1, "needs a newer tensorsan");
  expect_rejected("tensorsan 1\ncollect\n", 2, "cut short");
  expect_rejected(listing_of(""), 2, "no steps");
  expect_rejected(listing_of("collect\n") + "collect\n", 4, "text after `end`");
  expect_rejected("\xff\xfet", 1, "UTF-16");
  expect_rejected("\177ELF\2\1\1", 1, "binary data");
  expect_rejected(listing_of(repeated("collect\n", kMaxSteps + 1)), kMaxSteps + 2, "4096 steps");
  EXPECT_EQ(program_of(repeated("collect\n", kMaxSteps)).steps.size(), kMaxSteps);
}

TEST(TextFormat, EveryTruncationIsRejectedAtItsLastLine) {
  // Only the newline after `end` can be lost without harm.
  for (size_t size = 1; size < kClean.size() - 1; ++size) {
    const std::string_view prefix = kClean.substr(0, size);
    SCOPED_TRACE(prefix);
    expect_rejected(prefix, 1 + std::ranges::count(prefix.substr(0, size - 1), '\n'), "");
  }
}

TEST(TextFormat, OversizedAndMissingFilesAreNamed) {
  const std::string path = text("{}tensorsan-unit-{}", testing::TempDir(), getpid());
  const auto load = [&] { load_program(path); };
  std::string listing(kClean);
  listing.resize(kMaxProgramBytes, '\n');
  write_atomically(path, listing);
  EXPECT_EQ(error_of(load), "accepted");
  write_atomically(path, listing + "\n");
  EXPECT_EQ(error_of(load), path + ": larger than the limit of 1048576 bytes");
  std::filesystem::remove(path);
  EXPECT_TRUE(error_of(load).starts_with("cannot read " + path));
}

TEST(TextFormat, MutationsRoundTripOrThrowInputError) {
  constexpr int kTrials = 5000;
  Random random(2);
  int accepted = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string listing(kClean);
    for (int64_t edits = random.between(1, 3); edits > 0; --edits) {
      const char byte = random.one_in(2) ? char(random.next()) : random.pick(kClean);
      listing.replace(random.below(listing.size()), trial % 2, edits % 2, byte);
    }
    SCOPED_TRACE(listing);
    std::optional<Program> program;
    error_of([&] { program = parse_program(listing); });
    if (!program) continue;
    ++accepted;
    ASSERT_TRUE(parse_program(to_text(*program)) == *program);
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kTrials / 2);
}

}  // namespace
}  // namespace tensorsan
