#include "fetch/dependencies.h"

namespace pack::fetch {

std::vector<Dependency> dependencies_of(ControlFields control) {
  const std::string items = control["Pre-Depends"] + "," + control["Depends"];
  std::vector<Dependency> found;
  for (const std::string_view item : split(items, ',')) {
    // "linux-base-7.2.13+deb14-amd64 (= 7.2.13-1)", and perhaps other choices after a bar.
    const std::string choice(trim(item.substr(0, item.find('|'))));
    if (choice.empty()) continue;
    found.push_back({choice.substr(0, choice.find_first_of(" (:")), ""});
    if (const size_t at = choice.find("(="); at != std::string::npos) {
      found.back().version = trim(choice.substr(at + 2, choice.find(')') - at - 2));
    }
  }
  return found;
}

Strings kernel_parts(ControlFields control) {
  constexpr std::string_view kImage = "linux-image-";
  if (!control["Package"].starts_with(kImage)) return {};
  const std::string release =
      replace_all(control["Package"].substr(kImage.size()), "-unsigned", "");
  Strings parts;
  bool lacks_image = false;
  for (const auto& [name, version] : dependencies_of(control)) {
    const std::string plain = replace_all(name, "-unsigned", "");
    const bool is_image = plain == "linux-binary-" + release;
    lacks_image = lacks_image || is_image;
    if (is_image || plain == "linux-base-" + release || plain == "linux-modules-" + release) {
      parts.push_back(version.empty() ? name : name + "=" + version);
    }
  }
  return lacks_image ? parts : Strings();
}

}  // namespace pack::fetch
