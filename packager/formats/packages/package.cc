#include "formats/packages/package.h"

#include <set>

#include "base/hash.h"

namespace pack::inline formats {
namespace {

const std::string kDpkg = "/var/lib/dpkg/";

Bytes text_of(const FileSystem& root, const std::string& path) {
  return root.read(path).value_or(Bytes());
}

// Only a copyright file in Debian's machine-readable format names its licences.
Strings debian_licences(const FileSystem& root, const std::string& package) {
  const Bytes text = text_of(root, "/usr/share/doc/" + package + "/copyright");
  Strings licences;
  if (!text.view().starts_with("Format:")) return licences;
  for (ControlFields& stanza : parse_stanzas(text.view())) {
    // The other stanzas with this field only give the text of a licence.
    const bool applies = stanza.contains("Files") || stanza.contains("Format");
    if (applies && !stanza["License"].empty()) add_once(licences, stanza["License"]);
  }
  return licences;
}

// Distroless images have a file for each package in place of the one list.
std::vector<ControlFields> dpkg_stanzas(const FileSystem& root) {
  std::vector<ControlFields> stanzas = parse_stanzas(text_of(root, kDpkg + "status").view());
  for (const std::string& name : root.list(kDpkg + "status.d")) {
    stanzas.push_back(parse_control(text_of(root, kDpkg + "status.d/" + name).view()));
  }
  std::erase_if(stanzas, [](ControlFields& fields) {
    return fields["Package"].empty() || fields["Status"].ends_with("config-files") ||
           fields["Status"].ends_with("not-installed");
  });
  return stanzas;
}

// Each line is a hash, two blanks and a path.
Bytes checksums_of(const FileSystem& root, ControlFields& package) {
  const std::string start = kDpkg + "info/" + package["Package"];
  const std::optional<Bytes> plain = root.read(start + ".md5sums");
  return plain ? *plain : text_of(root, start + ":" + package["Architecture"] + ".md5sums");
}

constexpr size_t kPathInLine = 32 + 2;

Strings files_of_deb(const FileSystem& root, ControlFields& package) {
  const Bytes checksums = checksums_of(root, package);
  Strings paths;
  for (const std::string_view line : split(checksums.view(), '\n')) {
    if (line.size() > kPathInLine) paths.emplace_back(line.substr(kPathInLine));
  }
  return paths;
}

// An `F:` line names a folder, and each `R:` after it a file there.
Strings files_of_apk(std::string_view stanza) {
  Strings paths;
  std::string folder;
  for (const std::string_view line : split(stanza, '\n')) {
    if (line.starts_with("F:")) folder = line.substr(2);
    if (line.starts_with("R:")) paths.push_back(fmt::format("{}/{}", folder, line.substr(2)));
  }
  return paths;
}

// Slim images drop the documentation, which is all that some packages have.
bool are_all_gone(const FileSystem& root, const Strings& paths) {
  bool had_files = false;
  for (const std::string& path : paths) {
    if (root.walk(path, false).found()) return false;
    had_files = had_files || !path.starts_with("usr/share/");
  }
  return had_files;
}

std::string without_usr(std::string_view relative) {
  return std::string(relative.substr(relative.starts_with("usr/") ? 4 : 0));
}

}  // namespace

std::string os_release(const FileSystem& root, const std::string& key) {
  const Bytes text = root.read("/etc/os-release").value_or(text_of(root, "/usr/lib/os-release"));
  for (const std::string_view line : split(text.view(), '\n')) {
    if (line.starts_with(key + "="))
      return replace_all(trim(line.substr(key.size() + 1)), "\"", "");
  }
  return "";
}

Package debian_package(ControlFields control, const FileSystem& root, const std::string& vendor) {
  const std::string& name = control["Package"];
  // It is "NAME (VERSION)" where the versions differ.
  const Strings source = words(control["Source"]);
  return {"deb",
          vendor.empty() ? "debian" : vendor,
          name,
          control["Version"],
          control["Architecture"],
          source.empty() ? name : source[0],
          debian_licences(root, name)};
}

std::vector<Package> installed_packages(const FileSystem& root) {
  const std::string vendor = os_release(root, "ID");
  std::vector<Package> packages;
  for (ControlFields& fields : dpkg_stanzas(root)) {
    if (!are_all_gone(root, files_of_deb(root, fields)))
      packages.push_back(debian_package(fields, root, vendor));
  }
  const Bytes apk =
      root.read("/lib/apk/db/installed").value_or(text_of(root, "/usr/lib/apk/db/installed"));
  for (size_t start = 0, end = 0; start < apk.size(); start = end + 2) {
    end = std::min(apk.view().find("\n\n", start), apk.size());
    const std::string_view stanza = apk.view().substr(start, end - start);
    ControlFields fields = parse_control(stanza);
    if (fields["P"].empty() || are_all_gone(root, files_of_apk(stanza))) continue;
    packages.push_back({"apk", vendor.empty() ? "alpine" : vendor, fields["P"], fields["V"],
                        fields["A"], fields["o"],
                        fields["L"].empty() ? Strings() : Strings{fields["L"]}});
  }
  return packages;
}

std::vector<Package> packages_that_brought(const FileSystem& root, const FileContents& files) {
  // With a merged /usr, dpkg may know a file under either of its paths.
  std::set<std::string, std::less<>> lines;
  std::set<std::string, std::less<>> hashes;
  for (const auto& [path, data] : files) {
    lines.insert(*hashes.insert(md5(data)).first + without_usr(path.relative()));
  }
  const auto is_wanted = [&](std::string_view line) {
    const std::string_view hash = line.substr(0, 32);
    return hashes.contains(hash) &&
           lines.contains(std::string(hash) + without_usr(part_of(line, kPathInLine)));
  };
  std::vector<Package> packages;
  for (ControlFields& fields : dpkg_stanzas(root)) {
    const Bytes checksums = checksums_of(root, fields);
    if (std::ranges::any_of(split(checksums.view(), '\n'), is_wanted)) {
      packages.push_back(debian_package(fields, root, os_release(root, "ID")));
    }
  }
  return packages;
}

}  // namespace pack::inline formats
