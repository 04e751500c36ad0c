// The host's side of a running guest, with this test in the guest's place.

#include <gmock/gmock.h>
#include <sys/mman.h>

#include "vm/guest_watcher.h"
#include "vm/own_command_line.h"

namespace pack::vm {
namespace {

using State = MachineWatcher::State;
constexpr std::string_view kKey = "0123456789abcdef";
constexpr size_t kRing = size_t{kChannelPages - 1} * kChannelPageData;

class Talking : public testing::Test {
 protected:
  Talking() {
    for (uint32_t i = 0; i < kChannelPages; ++i) {
      kKey.copy(page(i).label.key, kKey.size());
      page(i).label.number = i;
      page(i).label.check = ~i;
    }
    // Some other copy of the key.
    kKey.copy(pages_[2 * kChannelPages + 1].label.key, kKey.size());
  }
  ~Talking() override { munmap(pages_, memory_.size()); }

  // They lie backwards, with gaps.
  ChannelPage& page(size_t number) { return pages_[2 * (kChannelPages - number)]; }
  ChannelControl& control() { return reinterpret_cast<ChannelControl&>(page(0)); }
  State look(double later = 0.2) { return watcher_.look(memory_, now_ += later); }

  void send(const std::string& name, const std::string& data = "") {
    std::string part = name + '\0';
    append_le(part, static_cast<uint32_t>(data.size()));
    for (const char byte : part + data) {
      if (control().written - control().taken == kRing) look();
      const size_t at = control().written++ % kRing;
      page(1 + at / kChannelPageData).data[at % kChannelPageData] = byte;
    }
  }

  GuestMemory memory_{2 * kMiB};
  ChannelPage* pages_ = static_cast<ChannelPage*>(
      mmap(nullptr, memory_.size(), PROT_READ | PROT_WRITE, MAP_SHARED, memory_.fd(), 0));
  GuestRun run_;
  GuestWatcher watcher_{run_, std::string(kKey)};
  double now_ = 0;
};

TEST_F(Talking, AStreamManyTimesAsLongAsTheRingArrivesWhole) {
  std::string sent;
  std::string arrived;
  run_.on_stream = [&](std::string_view part) { return !(arrived += part).empty(); };
  for (int i = 0; sent.size() < 3 * kRing; ++i) {
    const std::string part = std::string(50'001, static_cast<char>(i)) + std::to_string(i);
    send(RESULT_STREAM, part);
    sent += part;
  }
  watcher_.look_at_remains(memory_);
  EXPECT_TRUE(arrived == sent);
  EXPECT_FALSE(watcher_.take_result().finished);
}

TEST_F(Talking, AStreamThatCannotBeKeptEndsTheGuest) {
  run_.on_stream = [](std::string_view) { return false; };
  EXPECT_EQ(look(), State::quiet);
  send(RESULT_STREAM, "samples");
  EXPECT_EQ(look(), State::over);
}

TEST_F(Talking, OnlyACommandThatRunsIsToldToStop) {
  run_.should_stop_command = [] { return true; };
  look();
  EXPECT_EQ(control().signals, 0U);
  send(RESULT_STARTED);
  look();
  EXPECT_EQ(control().signals, kStopCommand);
  EXPECT_TRUE(watcher_.take_result().was_told_to_stop);
}

TEST_F(Talking, NothingIsWrittenToPagesThatTheAgentHasLost) {
  send(RESULT_STARTED);
  look();
  page(0) = {};
  run_.should_stop_command = [] { return true; };
  look();
  EXPECT_EQ(control().signals, 0U);
}

TEST_F(Talking, NothingIsReadBeforeAllPagesAreThereOrFromABrokenRing) {
  page(5).label.check = 0;
  send(RESULT_END);
  EXPECT_EQ(look(), State::unheard);
  page(5).label.check = ~5U;
  control().written = kRing + 1;
  EXPECT_EQ(look(), State::quiet);
}

TEST_F(Talking, AFileCountsOnlyIfItIsWhole) {
  run_.requested = {"/whole", "/half", "/absent"};
  send(RESULT_GOT "/whole", "abc");
  send(RESULT_GOT "/whole");
  send(RESULT_NOT_GOT "/absent", "No such file");
  send(RESULT_GOT "/unasked");
  send(RESULT_GOT "/half", "a");
  look();
  const GuestResult result = watcher_.take_result();
  ASSERT_EQ(result.received.size(), 1U);
  EXPECT_EQ(result.received.at("/whole").view(), "abc");
  EXPECT_EQ(result.not_received.at("/half"), "the guest ended first");
  EXPECT_EQ(result.not_received.at("/absent"), "No such file");
}

TEST_F(Talking, ReadyCountsFromTheStartOfInitInAnyColoursAndPieces) {
  run_.own_init = {"/init", "Started redis", 10};
  send(RESULT_INIT_IS_NEXT);
  look(100);
  watcher_.on_console("Kernel command line: Started redis\r\n");
  look();
  EXPECT_EQ(look(), State::quiet);
  EXPECT_EQ(control().signals, uint64_t{kInitMayStart});
  for (const char letter : std::string("Started \x1b[0;1;39mredis"))
    watcher_.on_console({&letter, 1});
  EXPECT_EQ(look(100), State::quiet);
  EXPECT_EQ(control().signals, uint64_t{kInitMayStart | kConsoleIsReady});
}

TEST_F(Talking, TheWaitForReadyHasALimit) {
  run_.own_init = {"/init", "up", 10};
  send(RESULT_INIT_IS_NEXT);
  look();
  look();
  EXPECT_EQ(look(9), State::quiet);
  EXPECT_EQ(look(2), State::over);
  EXPECT_TRUE(watcher_.take_result().timed_out);
}

TEST_F(Talking, AGuestThatHaltsIsOverAndPipedInputWaitsUntilItIsUp) {
  run_.console_user = {7, false};
  EXPECT_EQ(watcher_.input(), -1);
  send(RESULT_UP);
  look();
  EXPECT_EQ(watcher_.input(), 7);
  watcher_.on_console("reboot: System halted\r\n# ");
  EXPECT_EQ(look(5), State::quiet);
  watcher_.on_console("[ 9.1] reboot: System halted\r\n");
  EXPECT_EQ(look(5), State::over);
}

TEST(GuestResult, NamesThePanic) {
  GuestResult result;
  EXPECT_EQ(result.panic(), std::nullopt);
  result.console = "Kernel panic - not syncing: Attempted to kill init! exitcode=0x00000300\nCPU";
  EXPECT_EQ(result.panic(), "init exited with status 3");
  result.console = "Kernel panic - not syncing: Attempted to kill init! exitcode=0x0000008b\n";
  EXPECT_EQ(result.panic(), "init was killed by signal 11");
  result.console = "Kernel panic - not syncing: sysrq\nCPU";
  EXPECT_EQ(result.panic(), "the kernel panicked: sysrq");
}

TEST(CommandLine, TheUsersWordsJoinTheImagesOnEachSideOfTheDashes) {
  EXPECT_EQ(OwnCommandLine("a quiet -- b", true).for_boot("rdinit=/x quiet -- rdinit=c"),
            "rdinit=" GUEST_INIT " a quiet -- b rdinit=c");
  EXPECT_EQ(OwnCommandLine("a -- b").for_boot(""), "rdinit=" GUEST_INIT " a");
}

TEST(Qemu, LetsTheGuestReachAndChangeOnlyWhatItIsGiven) {
  Machine machine;
  const GuestMemory memory(kMiB);
  const auto command = [&] { return join(qemu_command(machine, false, memory), " "); };
  EXPECT_THAT(command(), testing::Not(testing::ContainsRegex("netdev|drive")));
  machine.devices = {Bus::pci, {{"/a,snapshot=off"}, {"/b", true}}, {{8080, 80}}, {}};
  for (const char* words :
       {"format=raw,snapshot=on,file=/a,,snapshot=off ", "format=raw,snapshot=off,file=/b ",
        "restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:8080-10.0.2.15:80 "}) {
    EXPECT_THAT(command(), testing::HasSubstr(words));
  }
  machine.command_line = std::string(2048, 'x');
  EXPECT_THROW(command(), Error);
}

TEST(Qemu, AClockThatCountsInstructionsDoesNotDependOnTheHost) {
  Machine machine;
  machine.devices.qemu_arguments = {"-icount", "shift=1"};
  EXPECT_THAT(join(qemu_command(machine, false, GuestMemory(kMiB)), " "),
              testing::HasSubstr(" tsc_early_khz=1000000 "));
}

}  // namespace
}  // namespace pack::vm
