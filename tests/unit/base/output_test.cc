#include "base/output.h"

#include <gmock/gmock.h>

#include <csignal>

#include "base/interrupt.h"
#include "base/text.h"
#include "support/diagnostics.h"

namespace pack::inline base {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Outputs : public testing::Test {
 protected:
  // The files under the scratch folder, each as PATH=CONTENTS.
  Strings files() const {
    Strings found;
    for (const std::string& path : paths_under(scratch.path())) {
      if (is_file(scratch / path)) {
        found.push_back(fmt::format("{}={}", path, read_file(scratch / path).view()));
      }
    }
    return found;
  }

  // Writes out/marker, and the folder out/many.
  void publish(const std::string& marker, const FileList& many,
               const std::vector<fs::path>& inputs = {}) {
    std::set<std::string> written;
    const auto fill = [&](const fs::path& draft, const Output::AddFolder& add_folder) {
      write_file(draft / "marker", marker);
      written = add_folder("many", many);
      written.insert("marker");
      return true;
    };
    Output(scratch / "out", inputs).write({"marker", [&] { return own; }, fill});
    own = written;
  }

  TempDir scratch;
  std::set<std::string> own;
};

TEST_F(Outputs, AFileIsWholeOrAsItWas) {
  const Output output(scratch / "deep/file", {});
  output.write("old");
  const auto half = [](const Sink& sink) {
    sink("half");
    fail("test", "stopped");
  };
  EXPECT_EQ(test::thrown_by([&] { output.write(half); }).id, "test");
  EXPECT_THAT(files(), ElementsAre("deep/file=old"));
}

TEST_F(Outputs, ASymlinkStaysAndItsTargetIsWritten) {
  write_file(scratch / "real", "old");
  make_symlink(scratch / "link", "real");
  make_symlink(scratch / "dangling", "made");
  Output(scratch / "link", {}).write("a");
  Output(scratch / "dangling", {}).write("b");
  EXPECT_THAT(files(), ElementsAre("dangling=b", "link=a", "made=b", "real=a"));
}

TEST_F(Outputs, AFileIsNeverAnInputOrOfAnotherKind) {
  write_file(scratch / "input", "notes");
  make_symlink(scratch / "link", "input");
  EXPECT_EQ(test::thrown_by([&] {
              Output(scratch / "link", {"", scratch / "input"}).write("");
            }).id,
            "output-is-input");
  const auto refusal = [&](const char* name) {
    const auto is_bundle = [](const Bytes& data) { return data.view() == "bundle"; };
    return test::thrown_by([&] { Output(scratch / name, {}).only_over("bundle", is_bundle); }).id;
  };
  write_file(scratch / "earlier", "bundle");
  EXPECT_EQ(refusal("input"), "foreign-file");
  EXPECT_EQ(refusal("earlier"), "");
  EXPECT_EQ(refusal("absent"), "");
}

TEST_F(Outputs, ADirectoryLosesItsOldFilesAndKeepsForeignOnes) {
  publish("1", {{"a/old", Bytes("1")}, {"b/changed", Bytes("1")}});
  write_file(scratch / "out/notes", "mine");
  write_file(scratch / "out/many/a/notes", "mine");
  publish("2", {{"b/changed", Bytes("2")}, {.path = "link", .link = "b/changed"}});
  EXPECT_THAT(files(), ElementsAre("out/many/a/notes=mine", "out/many/b/changed=2",
                                   "out/many/link=2", "out/marker=2", "out/notes=mine"));
}

TEST_F(Outputs, AFileThatIsInPlaceAlreadyIsNotWrittenAgain) {
  publish("1", {{"a/same", Bytes("same")}, {"a/other", Bytes("1")}});
  fs::create_hard_link(scratch / "out/many/a/same", scratch / "witness");
  publish("2", {{"a/same", Bytes("same")}, {"a/other", Bytes("2")}});
  EXPECT_TRUE(fs::equivalent(scratch / "out/many/a/same", scratch / "witness"));
  EXPECT_EQ(read_file(scratch / "out/many/a/other").view(), "2");
}

TEST_F(Outputs, ADirectoryStaysAsItWasIfAForeignFileOrAnInputWouldChange) {
  const FileList first{{"kernel", Bytes("1")}};
  const std::vector<fs::path> inputs{scratch / "out/many/kernel"};
  publish("1", first);
  publish("2", first, inputs);
  write_file(scratch / "out/many/notes", "mine");
  EXPECT_EQ(test::thrown_by([&] { publish("3", {{"notes", Bytes("3")}}); }).id, "foreign-file");
  EXPECT_EQ(test::thrown_by([&] {
              publish("3", {{"kernel", Bytes("3")}}, inputs);
            }).id,
            "output-is-input");
  EXPECT_THAT(files(), ElementsAre("out/many/kernel=1", "out/many/notes=mine", "out/marker=2"));
}

TEST_F(Outputs, ADraftThatIsNotPublishedLeavesNoFolder) {
  const auto fill = [](const fs::path& draft, const Output::AddFolder&) {
    write_file(draft / "marker", "");
    return false;
  };
  Output(scratch / "out", {}).write({"marker", [&] { return own; }, fill});
  EXPECT_THAT(list_directory(scratch.path()), IsEmpty());
}

TEST_F(Outputs, TheNextRunMendsWhatWasKilledBetweenItsMoves) {
  const fs::path work = draft_beside(scratch / "out");
  write_file(scratch / "out/.pack-journal", "marker\nmany\nmany/stale\nimage");
  write_file(scratch / "out/image", "of the killed run");
  write_file(work / "old/many/notes", "mine");
  write_file(work / "new/many/notes", "mine");
  write_file(work / "new/many/stale", "of the killed run");
  publish("2", {{"fresh", Bytes("2")}});
  EXPECT_THAT(files(), ElementsAre("out/many/fresh=2", "out/many/notes=mine", "out/marker=2"));
}

TEST_F(Outputs, ASignalLeavesNoDraft) {
  const auto interrupted = [&] {
    std::signal(SIGTERM, SIG_DFL);
    clean_up_on_signals();
    const auto fill = [](const fs::path& draft, const Output::AddFolder&) {
      write_file(draft / "deep/half", "");
      return raise(SIGTERM) == 0;
    };
    // The folder of the test itself must outlive this process.
    keep_if_interrupted(scratch.path());
    Output(scratch / "out", {}).write({"marker", [&] { return own; }, fill});
  };
  EXPECT_EXIT(interrupted(), testing::KilledBySignal(SIGTERM), "");
  EXPECT_THAT(list_directory(scratch.path()), IsEmpty());
}

}  // namespace
}  // namespace pack::inline base
