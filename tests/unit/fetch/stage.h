#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "fetch/download.h"
#include "fetch/sources.h"
#include "support/diagnostics.h"
#include "support/replaced.h"

// What the tests of fetching and of assembling run on.

namespace pack::fetch {

// Contents by path.
using StagedFiles = std::map<std::string, std::string>;

std::string tarball_of(const StagedFiles& files);
// A flat kernel Image for aarch64 that has nothing but its header and its banner.
std::string arm_image_of(const std::string& release);
// The same for x86_64, as a vmlinux.
std::string vmlinux_of(const std::string& release, const std::string& build_id);

// "ID PLACE: CAUSE\n  CURE"; empty if there is no diagnostic.
std::string told(const Diagnostic& diagnostic);
std::string refusal_of(const std::function<void()>& work);

// Stands in for apt-get and apt-cache, with the archive behind them.
class StagedApt {
 public:
  struct Package {
    std::string name;
    std::string version;
    std::string deb;
  };

  // Returns the .deb file. The lists have it after the next update.
  std::string publish(const std::string& name, const std::string& version,
                      const StagedFiles& files = {}, const std::string& depends = "");
  Outcome answer(const Command& command);

  // Newest first.
  std::vector<Package> archive;
  std::string host_sources = "https://mirror.invalid/debian stable\n";
  std::string update_error;
  int updates = 0;
  int downloads = 0;
  Strings last_argv;

 private:
  std::vector<Package> lists_;
};

// An empty current directory with a cache of its own, and no way out: each download comes from
// `served`, and each program from `programs`.
class Stage : public testing::Test {
 protected:
  Stage();
  ~Stage() override;

  // Null unsets it. It is restored after the test.
  void set_variable(const std::string& name, const char* value);
  void allow_real_program(const std::string& name);
  static void put(const StagedFiles& files);
  static std::string text_of(const fs::path& file);
  // What was logged under this id, a message on each line.
  std::string logged(std::string_view id) const;

  TempDir top;
  const fs::path here = fs::canonical(top.path()) / "project";
  test::CapturedLog log;
  StagedApt apt;
  StagedFiles served;
  std::map<std::string, std::function<Outcome(const Command&)>> programs;

 private:
  fs::path directory_before_ = fs::current_path();
  std::map<std::string, std::optional<std::string>> variables_before_;
  decltype(run_program) real_run_program_ = run_program;
  test::Replaced<decltype(run_program)> run_program_;
  test::Replaced<decltype(download)> download_;
};

// The sources of one run of pack on the stage.
struct StagedRun {
  struct Options {
    bool locked = false;
    bool offline = false;
    Arch arch = Arch::x86_64;
    AptSettings apt{};
  };

  StagedRun() : StagedRun(Options()) {}
  explicit StagedRun(const Options& options);

  std::string text(const Source& source) {
    return std::string(sources.file(source).entry.data.view());
  }

  SourceContext context;
  Sources sources;
};

// As line 7 of m.yaml names it.
Source staged_source(const std::string& text, const std::string& member = "",
                     const std::string& hash = "");

}  // namespace pack::fetch
