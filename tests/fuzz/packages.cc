#include "formats/image/layering.h"
#include "formats/packages/licence.h"
#include "formats/packages/package.h"
#include "fuzz.h"

// The input is each file that describes the packages of a root.
void pack::fuzz(const Bytes& input) {
  Tree root;
  for (const char* path : {"/etc/os-release", "/var/lib/dpkg/status", "/lib/apk/db/installed",
                           "/var/lib/dpkg/info/a.md5sums", "/usr/share/doc/a/copyright"}) {
    lay(root, ImagePath(path), Entry::file(input));
  }
  packages_that_brought(root, {{ImagePath("/usr/bin/a"), input}});
  for (const Package& package : installed_packages(root)) {
    std::map<std::string, std::string> references;
    for (const char letter : spdx_expression(package.licences, references)) {
      require(std::isalnum(static_cast<uint8_t>(letter)) != 0 || contains("-. ()", {&letter, 1}),
              "a licence has only the characters of an SPDX expression");
    }
  }
}
