#include "formats/packages/licence.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/hash.h"

namespace pack::inline formats {
namespace {

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return text;
}

// By the names that Debian and Alpine use, in lower case.
std::map<std::string, std::string> known_licences() {
  std::map<std::string, std::string> known{{"expat", "MIT"}, {"apache-2", "Apache-2.0"}};
  for (const std::string& id : words(
           "0BSD Apache-2.0 Artistic-1.0-Perl Artistic-2.0 BSD-2-Clause BSD-3-Clause BSD-4-Clause "
           "BSL-1.0 CC0-1.0 CC-BY-4.0 CC-BY-SA-4.0 curl FSFAP FSFUL FSFULLR ISC MIT MPL-1.1 "
           "MPL-2.0 "
           "OpenSSL PSF-2.0 Python-2.0 Unlicense X11 Zlib")) {
    known[lower_case(id)] = id;
  }
  for (const std::string& id :
       words("GPL-1.0 GPL-2.0 GPL-3.0 LGPL-2.0 LGPL-2.1 LGPL-3.0 AGPL-3.0 GFDL-1.2 GFDL-1.3")) {
    const std::string name = lower_case(id);
    for (const std::string& spelling : {name, replace_all(name, ".0", "")}) {
      known[spelling] = known[spelling + "-only"] = id + "-only";
      known[spelling + "+"] = known[spelling + "-or-later"] = id + "-or-later";
    }
  }
  return known;
}

using References = std::map<std::string, std::string>;

std::string identifier(const std::string& name, References& references) {
  static const std::map<std::string, std::string> kKnown = known_licences();
  if (const auto known = kKnown.find(lower_case(name)); known != kKnown.end()) return known->second;
  std::string id = name.substr(0, 40);
  std::ranges::replace_if(
      id,
      [](char letter) { return std::isalnum(static_cast<uint8_t>(letter)) == 0 && letter != '.'; },
      '-');
  // "A+" and "A-" must stay apart, and SPDX takes "A" and "a" for one.
  id = fmt::format("LicenseRef-{}-{}", id, sha256(name).substr(0, 6));
  references[id] = name;
  return id;
}

// A choice is put into parentheses.
std::string expression(const std::string& licence, References& references) {
  Strings names(1);
  Strings operators;
  for (const std::string& word : words(licence)) {
    if (has({"and", "or"}, lower_case(word))) {
      operators.emplace_back(lower_case(word) == "or" ? " OR " : " AND ");
      names.emplace_back();
    } else {
      names.back() += (names.back().empty() ? "" : " ") + word;
    }
  }
  // Commas and parentheses change what binds to what, and "or later" is no choice.
  if (licence.find_first_of(",()") != std::string::npos || has(names, "") || has(names, "later")) {
    return identifier(licence, references);
  }
  std::string text = identifier(names[0], references);
  for (size_t i = 1; i < names.size(); ++i)
    text += operators[i - 1] + identifier(names[i], references);
  return has(operators, " OR ") ? "(" + text + ")" : text;
}

}  // namespace

std::string spdx_expression(const Strings& licences, References& references) {
  Strings parts;
  for (const std::string& licence : licences) add_once(parts, expression(licence, references));
  return join(parts, " AND ");
}

}  // namespace pack::inline formats
