#include "assemble/output/depfile.h"

#include "base/error.h"
#include "base/text.h"

namespace pack::assemble {
namespace {

std::string escaped(const std::string& path) {
  if (path.find_first_of("\n\r\t\\;|=%") != std::string::npos) {
    fail("bad-depfile-name",
         "a depfile cannot name {}, since Make or Ninja would misread it\n  rename the file, or "
         "build without --depfile",
         printable(path));
  }
  std::string text;
  for (const char c : path) {
    if (c == ' ' || c == '#' || c == ':') text += '\\';
    if (c == '$') text += '$';
    text += c;
  }
  return text;
}

}  // namespace

std::string make_depfile(const std::string& target, const std::set<std::string>& inputs) {
  std::string rule = escaped(target) + ":";
  std::string empty_rules;
  for (const std::string& input : inputs) {
    rule += " \\\n  " + escaped(input);
    empty_rules += escaped(input) + ":\n";
  }
  return rule + "\n" + empty_rules;
}

}  // namespace pack::assemble
