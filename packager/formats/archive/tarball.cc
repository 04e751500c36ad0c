#include "formats/archive/tarball.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>

#include "base/files.h"
#include "base/log.h"
#include "formats/archive/decoder.h"
#include "formats/archive/file_kind.h"
#include "formats/image/layering.h"

namespace pack::inline formats {
namespace {

class ArchiveReader {
 public:
  ArchiveReader(Bytes bytes, std::string name) : bytes_(std::move(bytes)), name_(std::move(name)) {
    if (is_rpm(bytes_.view())) {
      // Its one member is then the compressed payload.
      archive_read_support_filter_rpm(archive_.get());
      archive_read_support_format_raw(archive_.get());
    } else {
      archive_read_support_format_tar(archive_.get());
      archive_read_support_format_zip(archive_.get());
      archive_read_support_format_ar(archive_.get());
      archive_read_support_format_cpio(archive_.get());
    }
    check(archive_read_open_memory(archive_.get(), bytes_.data(), bytes_.size()));
  }

  // nullptr at the end.
  archive_entry* next() {
    archive_entry* header = nullptr;
    // libarchive gives a zip's UTF-8 names only to a thread whose locale can hold them.
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t before = uselocale(is_zip(bytes_.view()) ? utf8 : nullptr);
    const int status = archive_read_next_header(archive_.get(), &header);
    uselocale(before);
    if (status == ARCHIVE_EOF) return nullptr;
    // It warns when a name is not in the C locale's character set, and gives us the bytes anyway.
    if (status != ARCHIVE_WARN) check(status);
    if (archive_entry_pathname(header) == nullptr) check(ARCHIVE_FATAL);
    return header;
  }

  // Where the header that was read last starts, or where the members end.
  uint64_t position() const {
    return static_cast<uint64_t>(archive_read_header_position(archive_.get()));
  }

  Bytes data(archive_entry* header) {
    const auto size = static_cast<size_t>(archive_entry_size(header));
    Spool spool;
    for (;;) {
      const void* block = nullptr;
      size_t length = 0;
      la_int64_t offset = 0;
      const int status = archive_read_data_block(archive_.get(), &block, &length, &offset);
      if (status == ARCHIVE_EOF) break;
      check(status);
      const auto* begin = static_cast<const char*>(block);
      if (length == size && begin >= bytes_.data() && begin < bytes_.data() + bytes_.size()) {
        return bytes_.slice(static_cast<size_t>(begin - bytes_.data()), length);
      }
      require_sane(size, header);
      spool.pad_to(static_cast<uint64_t>(offset));
      spool.append({begin, length});
    }
    require_sane(size, header);
    spool.pad_to(size);
    return spool.finish();
  }

 private:
  // A sparse or deflated member can claim any size.
  void require_sane(size_t size, archive_entry* header) const {
    if (size < 4 * kGiB) return;
    fail("past-limit",
         "{}: the member {} unpacks to {}\n  files of 4 GiB or more do not fit in an initrd", name_,
         archive_entry_pathname(header), human_size(size));
  }

  void check(int status) const {
    if (status == ARCHIVE_OK) return;
    const char* cause = archive_error_string(archive_.get());
    fail("damaged-archive", "{} is damaged: {}\n  fetch or make it again", name_,
         cause != nullptr ? cause : "it is cut short");
  }

  Bytes bytes_;
  std::string name_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

Bytes deb_part(const Bytes& deb, std::string_view part, const std::string& name) {
  ArchiveReader reader(deb, name);
  while (archive_entry* header = reader.next()) {
    if (std::string_view(archive_entry_pathname(header)).starts_with(part)) {
      return decompress_if_needed(reader.data(header), name);
    }
  }
  fail("damaged-archive", "{} is damaged: it has no {}\n  fetch or make it again", name, part);
}

ImagePath member_path(std::string_view member, const std::string& name) {
  if (contains(fmt::format("/{}/", member), "/../")) {
    fail("damaged-archive",
         "{}: the member `{}` has `..` in its name\n  make the archive again without it", name,
         member);
  }
  return ImagePath(member);
}

// libarchive takes an access list apart. This is how Linux has one in an extended attribute.
std::string access_list(archive_entry* header, int kind) {
  static const std::map<int, uint16_t> kTags{
      {ARCHIVE_ENTRY_ACL_USER_OBJ, 1},  {ARCHIVE_ENTRY_ACL_USER, 2},
      {ARCHIVE_ENTRY_ACL_GROUP_OBJ, 4}, {ARCHIVE_ENTRY_ACL_GROUP, 8},
      {ARCHIVE_ENTRY_ACL_MASK, 16},     {ARCHIVE_ENTRY_ACL_OTHER, 32}};
  if (archive_entry_acl_reset(header, kind) <= 0) return "";
  std::map<std::pair<uint16_t, uint32_t>, uint16_t> rules;
  int type = 0;
  int rights = 0;
  int tag = 0;
  int id = 0;
  const char* name = nullptr;
  while (archive_entry_acl_next(header, kind, &type, &rights, &tag, &id, &name) == ARCHIVE_OK) {
    const bool is_named = tag == ARCHIVE_ENTRY_ACL_USER || tag == ARCHIVE_ENTRY_ACL_GROUP;
    if (is_named && id < 0) {
      warn("left-out",
           "the access list of {} loses its rule for `{}`, which has no number\n  make the archive "
           "with --numeric-owner",
           archive_entry_pathname(header), name != nullptr ? name : "");
    } else if (kTags.contains(tag)) {
      rules[{kTags.at(tag), is_named ? id : -1}] = static_cast<uint16_t>(rights);
    }
  }
  std::string list;
  append_le<uint32_t>(list, 2);
  for (const auto& [who, allowed] : rules) {
    append_le(list, who.first);
    append_le(list, allowed);
    append_le(list, who.second);
    // With a list, the group's bits of the mode are its mask.
    if (kind == ARCHIVE_ENTRY_ACL_TYPE_ACCESS && who.first == 16) {
      archive_entry_set_perm(header, (archive_entry_perm(header) & ~070U) | (allowed & 7U) << 3);
    }
  }
  return list;
}

ExtendedAttributes attributes_of(archive_entry* header) {
  ExtendedAttributes attributes;
  for (const auto& [kind, name] : {std::pair(ARCHIVE_ENTRY_ACL_TYPE_ACCESS, kAccessList),
                                   {ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, kDefaultAccessList}}) {
    if (std::string list = access_list(header, kind); !list.empty()) attributes[name] = list;
  }
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(header);
  while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK) {
    // libarchive leaves a name as GNU tar escapes it.
    attributes[replace_all(replace_all(name, "%3D", "="), "%25", "%")].assign(
        static_cast<const char*>(value), size);
  }
  return attributes;
}

Entry to_entry(ArchiveReader& reader, archive_entry* header) {
  Entry entry;
  entry.extended_attributes = attributes_of(header);
  entry.modified = {archive_entry_mtime(header),
                    static_cast<uint32_t>(archive_entry_mtime_nsec(header))};
  entry.type = type_of_mode(archive_entry_mode(header)).value_or(EntryType::file);
  entry.mode = entry.is_symlink() ? 0777 : archive_entry_perm(header);
  entry.uid = static_cast<uint32_t>(archive_entry_uid(header));
  entry.gid = static_cast<uint32_t>(archive_entry_gid(header));
  if (entry.is_file()) entry.data = reader.data(header);
  if (const char* target = archive_entry_symlink(header); target != nullptr && entry.is_symlink()) {
    entry.target = target;
  }
  if (entry.is_device()) {
    entry.major = static_cast<uint32_t>(archive_entry_rdevmajor(header));
    entry.minor = static_cast<uint32_t>(archive_entry_rdevminor(header));
  }
  return entry;
}

Bytes rpm_payload(const Bytes& rpm, const std::string& name) {
  ArchiveReader reader(rpm, name);
  archive_entry* header = reader.next();
  Bytes plain = decompress_if_needed(header != nullptr ? reader.data(header) : Bytes(), name);
  if (plain.view().starts_with("070701") || plain.view().starts_with("070702")) return plain;
  fail("damaged-archive",
       "{} is damaged, or has its files in RPM's own format\n  `rpm2archive` makes a tarball of it",
       name);
}

}  // namespace

bool is_archive(const Bytes& file) {
  return is_deb(file.view()) || is_rpm(file.view()) || is_zip(file.view()) || is_tar(file.view()) ||
         is_tar(first_decoded_piece(file));
}

Bytes unwrap_archive(const Bytes& file, const std::string& name) {
  if (is_deb(file.view())) return deb_part(file, "data.tar", name);
  if (is_rpm(file.view())) return rpm_payload(file, name);
  if (is_tar(file.view()) || is_zip(file.view())) return file;
  Bytes plain = decompress_if_needed(file, name);
  const bool is_empty_tar = plain.size() >= 1024 && plain.size() <= 10240 &&
                            plain.view().find_first_not_of('\0') == std::string_view::npos;
  if (is_tar(plain.view()) || is_empty_tar) return plain;
  fail("not-an-archive",
       "{} is no directory, tarball, package or image: it looks like {}\n  for a single file, use "
       "`file:`",
       name, describe_contents(plain.view()));
}

uint64_t for_each_member(const Bytes& plain, const std::string& name,
                         const std::function<bool(ArchiveMember)>& visit) {
  ArchiveReader reader(plain, name);
  while (archive_entry* header = reader.next()) {
    ArchiveMember member{member_path(archive_entry_pathname(header), name),
                         to_entry(reader, header)};
    if (const char* first = archive_entry_hardlink(header)) {
      member.first_name = member_path(first, name);
    }
    if (!visit(std::move(member))) break;
  }
  return reader.position();
}

Entry resolve_hard_link(Tree& tree, ArchiveMember member, const std::string& name) {
  if (!member.first_name) return std::move(member.entry);
  const Walk at = tree.walk(member.first_name->str(), false);
  Entry* first = at.found() ? tree.find(at.path) : nullptr;
  if (first == nullptr || first->is_dir()) {
    fail("damaged-archive", "{} has a hard link to {}, which it does not hold", name,
         member.first_name->relative());
  }
  if (first->link_group == 0) first->link_group = new_link_group();
  // cpio gives the data to the last name.
  if (first->is_file() && !member.entry.data.empty()) {
    for (auto& [path, entry] : tree) {
      if (entry.link_group == first->link_group) entry.data = member.entry.data;
    }
  }
  return *first;
}

Tree read_archive(const Bytes& plain, const std::string& name, std::vector<ArchivedFile>* hidden) {
  Tree tree;
  std::vector<ArchivedFile> files;
  for_each_member(plain, name, [&](ArchiveMember member) {
    const ImagePath path = member.path;
    Entry entry = resolve_hard_link(tree, std::move(member), name);
    if (path.is_root() && entry.is_dir()) tree.set_top(entry);
    if (hidden != nullptr && !entry.data.empty()) files.push_back({path.str(), entry.data});
    lay(tree, path, std::move(entry));
    return true;
  });
  if (hidden != nullptr) *hidden = files_not_in(tree, std::move(files));
  return tree;
}

ImagePath top_of(const FileSystem& root, const Strings& own_names) {
  const Strings names = root.list("/");
  const bool wrapped =
      names.size() == 1 && !has(own_names, names[0]) && !root.list(names[0]).empty();
  return wrapped ? root.walk(names[0]).path : ImagePath();
}

ControlFields parse_control(std::string_view text) {
  ControlFields fields;
  for (const std::string_view line : split(text, '\n')) {
    if (line.empty() && !fields.empty()) break;
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos || line.starts_with(' ')) continue;
    fields.emplace(line.substr(0, colon), trim(line.substr(colon + 1)));
  }
  return fields;
}

std::vector<ControlFields> parse_stanzas(std::string_view text) {
  std::vector<ControlFields> stanzas;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find("\n\n", start), text.size());
    ControlFields fields = parse_control(text.substr(start, end - start));
    if (!fields.empty()) stanzas.push_back(std::move(fields));
    start = end + 2;
  }
  return stanzas;
}

ControlFields read_deb_control(const Bytes& deb, const std::string& name) {
  const std::optional<Bytes> control =
      read_archive(deb_part(deb, "control.tar", name), name).read("/control");
  if (!control) fail("damaged-archive", "{} is damaged: it has no control file", name);
  return parse_control(control->view());
}

}  // namespace pack::inline formats
