// The production gate, and excusing a check for some paths.

#include "verify/checked_image.h"

namespace pack::test {
namespace {

class Gate : public CheckedImage {
 protected:
  Gate() { subject_.perf = verify::PerfExpectation::absent; }

  static std::string with_bytes_at(size_t offset, const std::string& bytes) {
    return std::string(0x11000, '\0').replace(offset, bytes.size(), bytes);
  }
};

TEST_F(Gate, FailsOnAContainerThatItCannotOpen) {
  for (const std::string& data :
       {with_bytes_at(0, "hsqs"), with_bytes_at(0x438, "\x53\xEF"),
        with_bytes_at(0, "\xED\xAB\xEE\xDB"), with_bytes_at(0x10040, "_BHRfS_M"),
        compress({Codec::gzip, 1}, with_bytes_at(0, "hsqs"))}) {
    put_text("/opt/inner", data);
    EXPECT_THAT(check("no-profiler"), ends_as("unknown fail", "/opt/inner holds: "));
  }
}

TEST_F(Gate, TwoBytesByChanceAreNoFilesystem) {
  put_text("/data", std::string(0x1000, 'x').replace(0x438, 2, "\x53\xEF"));
  EXPECT_THAT(check("no-profiler"), ends_as("yes pass", "no shell ships"));
}

TEST_F(Gate, APathExcusesOnlyWhatIsThere) {
  put_text("/opt/images/a.img", with_bytes_at(0, "hsqs"));
  for (const char* allowance : {"no-profiler:/opt/images/a.img", "no-profiler:/opt",
                                "no-profiler:*.img", "no-profiler:/**/a.*"}) {
    verify::require_waivable(allowance);
    subject_.allowed_failures = {allowance};
    EXPECT_THAT(check("no-profiler"), ends_as("unknown warn", "a.img")) << allowance;
  }
  put("/usr/bin/helper", program_saying(kStraceWords));
  EXPECT_THAT(check("no-profiler"), ends_as("no fail", "is strace"));
  for (const char* allowance : {"no-profiler", "no-profiler:", "no-profiler:/", "nothing:/opt"}) {
    EXPECT_THROW(verify::require_waivable(allowance), Error) << allowance;
  }
}

TEST_F(Gate, EachNameOfAFileNeedsItsExcuse) {
  Entry tool = Entry::file(program_saying(kStraceWords));
  tool.link_group = new_link_group();
  for (const char* path : {"/opt/kept", "/usr/bin/strace"}) tree_.set(ImagePath(path), tool);
  for (const char* path : {"/opt", "/usr", "/usr/bin"}) tree_.set(ImagePath(path), Entry::dir());
  subject_.allowed_failures = {"no-profiler:/opt"};
  EXPECT_THAT(check("no-profiler"), ends_as("no fail", "/usr/bin/strace"));
  subject_.allowed_failures.emplace_back("no-profiler:/usr/bin");
  EXPECT_THAT(check("no-profiler"), ends_as("no warn", "is strace"));
}

TEST_F(Gate, OtherChecksAreExcusedByPathToo) {
  put_text("/opt/a/run", "#!/bin/perl");
  subject_.allowed_failures = {"scripts:/opt/a", "links:/opt"};
  EXPECT_THAT(check("scripts"), ends_as("no warn", "/opt/a/run"));
  put_text("/opt/b/run", "#!/bin/perl");
  EXPECT_THAT(check("scripts"), ends_as("no fail", "/opt/b/run"));
}

TEST_F(Gate, SaysWhichShellsShip) {
  put("/bin/renamed", program_saying("can't access tty; job control turned off"));
  link("/bin/sh", "renamed");
  EXPECT_THAT(check("no-profiler"), ends_as("yes pass", "shells that ship: /bin/renamed, /bin/sh"));
}

}  // namespace
}  // namespace pack::test
