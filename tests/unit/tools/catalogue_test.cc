#include "tools/catalogue.h"

#include "kconfig/capabilities.h"
#include "verify/checked_image.h"

namespace pack::test {
namespace {

std::string gzipped(std::string_view data) {
  return compress({Codec::gzip, 1}, data);
}

Tree tree_with(const std::string& data) {
  Tree tree;
  lay(tree, ImagePath("/member"), Entry::file(Bytes(data)));
  return tree;
}

std::string tarball_with(const std::string& data) {
  std::string tar;
  write_tarball(tree_with(data), {Codec::none}, 0, [&](std::string_view piece) { tar += piece; });
  return tar;
}

// The tool; else why it could not tell, after a question mark; else nothing.
std::string recognised(const std::string& data) {
  const auto [tool, obstacle, has_shell] = tools::recognise_tool(Bytes(data));
  return tool.empty() && !obstacle.empty() ? "? " + obstacle : tool;
}

std::string strace_bytes() {
  return std::string(program_saying(kStraceWords).view());
}

TEST(ToolCatalogue, EachToolNeedsKnownCapabilitiesAndHasATrial) {
  for (const std::string& name : tools::catalogue_names()) {
    const tools::CatalogueTool tool = tools::find_tool(name).value();
    EXPECT_THAT(tool.needs, testing::IsSubsetOf(kconfig::capability_names())) << name;
    EXPECT_EQ(tool.trial.commands.empty() || tool.trial.expect.empty(), name == "perf") << name;
  }
  EXPECT_EQ(tools::find_tool("bpftrace").value().size, 200 * kMiB);
  EXPECT_EQ(tools::find_tool("busybox").value().links, (Strings{"/bin/busybox", "/bin/sh"}));
  EXPECT_FALSE(tools::find_tool("emacs"));
}

TEST(ToolCatalogue, AToolIsInstalledOnceAndTraceOnlyIfItIsPerf) {
  Tree tree;
  for (const char* path : {"/bin/strace", "/sbin/strace", "/opt/busybox", "/usr/bin/trace"}) {
    lay(tree, ImagePath(path), Entry::file(program_saying("")));
  }
  const auto installed = [&] {
    std::string paths;
    for (const auto& [tool, path] : tools::find_installed_tools(tree)) paths += path + " ";
    return paths;
  };
  EXPECT_EQ(installed(), "/bin/strace ");
  lay(tree, ImagePath("/usr/bin/trace"), Entry::file(program_saying(kPerfWords)));
  EXPECT_EQ(installed(), "/usr/bin/trace /bin/strace ");
}

TEST(ToolSignatures, AProgramMustHaveAllTheStringsOfATool) {
  EXPECT_EQ(recognised(strace_bytes()), "strace");
  EXPECT_EQ(recognised(std::string(program_saying("PTRACE_SYSCALL").view())), "");
  EXPECT_EQ(recognised(kStraceWords), "");
  const Bytes object = build_elf({.type = ET_REL, .sections = {{".rodata", kStraceWords}}});
  EXPECT_EQ(recognised(std::string(object.view())), "");
}

TEST(ToolSignatures, PackingDoesNotHideATool) {
  const std::string tool = strace_bytes();
  const std::string cpio = initrd_of(tree_with(tool));
  const std::string clean = initrd_of(tree_with("text"));
  for (const std::string& hidden :
       {gzipped(tool), compress({Codec::zstd, 1}, tool), cpio, clean + gzipped(cpio),
        gzipped(tarball_with(gzipped(tarball_with(gzipped(tool))))), clean + "junk" + tool,
        gzipped(clean + "junk" + tool), tarball_with(tool).substr(0, 512 + tool.size() - 1),
        tarball_with("text") + tarball_with(tool), gzipped("text") + tarball_with(tool),
        "!<arch>\n" + tool, "#!/bin/sh\ntail -n +3 $0 | tar xz\n" + gzipped(tarball_with(tool))}) {
    EXPECT_EQ(recognised(hidden), "strace") << hidden.size();
  }
  EXPECT_EQ(recognised(gzipped(tarball_with(clean))), "");
}

TEST(ToolSignatures, WhatCannotBeReadIsNotTakenToBeClean) {
  const std::string hidden = gzipped(strace_bytes());
  const std::string clean = initrd_of(tree_with("text"));
  std::string deep = hidden;
  for (int i = 0; i < 8; ++i) deep = gzipped(deep);
  const std::vector<std::pair<std::string, std::string>> cases{
      {hidden.substr(0, hidden.size() - 9), "? a stream is cut short"},
      {tarball_with(hidden.substr(0, 20)), "? a stream is cut short"},
      {tarball_with(hidden).substr(0, 520), "? it is damaged"},
      {"PK\x03\x04 and no more", "? it is damaged"},
      {"\x89LZO and more", "? pack cannot read lzo data"},
      {clean + "junk" + hidden, "? a cpio archive cannot be read to its end"},
      {gzipped(clean) + "junk" + hidden, "? a cpio archive cannot be read to its end"},
      {deep, "? something in it is packed 8 times over"}};
  for (const auto& [data, answer] : cases) {
    EXPECT_THAT(recognised(data), testing::StartsWith(answer));
  }
}

TEST(ToolSignatures, DataThatOnlyStartsLikeAnArchiveIsClean) {
  for (const std::string& data :
       {std::string("BZ is Belize"), std::string("0707012345 is a number"), std::string("\x89Lx"),
        std::string("#!/bin/sh\nBZh9AAAA\n"), "]" + std::string(40, '\0')}) {
    EXPECT_EQ(recognised(data), "") << data;
  }
}

}  // namespace
}  // namespace pack::test
