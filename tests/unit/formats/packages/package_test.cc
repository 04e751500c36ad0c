#include "formats/packages/package.h"

#include <gmock/gmock.h>

#include "base/hash.h"
#include "fetch/stage.h"
#include "formats/packages/licence.h"

namespace pack::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::MatchesRegex;

Tree root_with(const fetch::StagedFiles& files) {
  return read_archive(Bytes(fetch::tarball_of(files)), "root");
}

Strings described(const std::vector<Package>& packages) {
  Strings lines;
  for (const Package& one : packages) {
    lines.push_back(fmt::format("{}/{} {} {} {} from {}: {}", one.type, one.vendor, one.name,
                                one.version, one.architecture, one.source,
                                join(one.licences, "; ")));
  }
  return lines;
}

std::string stanza(const std::string& name, const std::string& more = "") {
  return "Package: " + name + "\nVersion: 1\nArchitecture: amd64\n" + more + "\n";
}

std::string checksum_line(const std::string& path, const std::string& data) {
  return md5(Bytes(data)) + "  " + path + "\n";
}

TEST(InstalledPackages, AreThoseWhoseFilesAreStillThere) {
  const Tree root = root_with(
      {{"etc/os-release", "NAME=x\nID=\"ubuntu\"\n"},
       {"var/lib/dpkg/status", stanza("app", "Source: suite (0.9)\n") + stanza("emptied") +
                                   stanza("purged", "Status: deinstall ok config-files\n") +
                                   stanza("only-docs")},
       {"var/lib/dpkg/status.d/distroless", stanza("distroless")},
       {"var/lib/dpkg/info/app:amd64.md5sums", checksum_line("usr/bin/app", "1")},
       {"var/lib/dpkg/info/emptied.md5sums", checksum_line("usr/bin/gone", "1")},
       {"var/lib/dpkg/info/only-docs.md5sums", checksum_line("usr/share/doc/gone", "1")},
       {"usr/bin/app", "1"},
       {"usr/share/doc/app/copyright",
        "Format: x\n\nFiles: *\nLicense: GPL-2+\n text\n\nFiles: a\nLicense: Expat\n\n"
        "License: unused\n text\n"}});
  EXPECT_THAT(described(installed_packages(root)),
              ElementsAre("deb/ubuntu app 1 amd64 from suite: GPL-2+; Expat",
                          "deb/ubuntu only-docs 1 amd64 from only-docs: ",
                          "deb/ubuntu distroless 1 amd64 from distroless: "));
}

TEST(InstalledPackages, AlpineHasItsOwnList) {
  const Tree root = root_with({{"lib/apk/db/installed",
                                "P:musl-utils\nV:1.2.5-r0\nA:x86_64\nL:MIT AND "
                                "BSD-2-Clause\no:musl\n\nP:gone\nF:usr/bin\nR:gone\n\n"}});
  EXPECT_THAT(described(installed_packages(root)),
              ElementsAre("apk/alpine musl-utils 1.2.5-r0 x86_64 from musl: MIT AND BSD-2-Clause"));
}

TEST(InstalledPackages, AFileIsOfAPackageOnlyWithItsContents) {
  const Tree root =
      root_with({{"var/lib/dpkg/status", stanza("libc6")},
                 {"var/lib/dpkg/info/libc6.md5sums", checksum_line("lib/libc.so", "1")}});
  const auto owners = [&](const char* path, const std::string& data) {
    return packages_that_brought(root, {{ImagePath(path), Bytes(data)}});
  };
  EXPECT_EQ(owners("/usr/lib/libc.so", "1").size(), 1U);
  EXPECT_THAT(owners("/usr/lib/libc.so", "2"), IsEmpty());
  EXPECT_THAT(owners("/opt/libc.so", "1"), IsEmpty());
}

TEST(Licences, GetSpdxNamesOnlyWhereThoseAreCertain) {
  std::map<std::string, std::string> references;
  EXPECT_EQ(spdx_expression({"GPL-2+ or Expat", "lgpl-2.1 and ISC", "GPL-2+ or Expat"}, references),
            "(GPL-2.0-or-later OR MIT) AND LGPL-2.1-only AND ISC");
  EXPECT_THAT(references, IsEmpty());
  for (const char* vague : {"BSD", "GPL-2 or later", "A or B, and C", "GPL-2+ with an exception"}) {
    const std::string id = spdx_expression({vague}, references);
    EXPECT_THAT(id, MatchesRegex("LicenseRef-[-.A-Za-z0-9]+"));
    EXPECT_EQ(references[id], vague);
  }
}

}  // namespace
}  // namespace pack::test
