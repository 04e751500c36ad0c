#include "fetch/kernel_parts.h"

namespace pack::fetch {

Strings kernel_parts(const ControlFields& control) {
  constexpr std::string_view kImage = "linux-image-";
  const auto package = control.find("Package");
  const auto depends = control.find("Depends");
  if (package == control.end() || depends == control.end() ||
      !package->second.starts_with(kImage)) {
    return {};
  }
  const std::string release = replace_all(package->second.substr(kImage.size()), "-unsigned", "");
  Strings parts;
  bool lacks_image = false;
  for (const std::string_view item : split(depends->second, ',')) {
    // "linux-base-7.2.13+deb14-amd64 (= 7.2.13-1)", and perhaps other choices after a bar.
    const std::string_view choice = trim(item.substr(0, item.find('|')));
    const std::string name(choice.substr(0, choice.find_first_of(" (:")));
    const std::string plain = replace_all(name, "-unsigned", "");
    const bool is_image = plain == "linux-binary-" + release;
    if (!is_image && plain != "linux-base-" + release && plain != "linux-modules-" + release) {
      continue;
    }
    lacks_image = lacks_image || is_image;
    std::string request = name;
    if (const size_t at = choice.find("(="); at != std::string_view::npos) {
      request.append("=").append(trim(choice.substr(at + 2, choice.find(')') - at - 2)));
    }
    parts.push_back(request);
  }
  return lacks_image ? parts : Strings();
}

}  // namespace pack::fetch
