#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/archive/codec.h"
#include "formats/image/replay.h"
#include "formats/image/tree.h"

namespace pack::inline formats {

struct Segment {
  uint64_t offset = 0;
  uint64_t size = 0;
  Codec codec = Codec::none;
  uint64_t unpacked_size = 0;
  size_t members = 0;
  bool is_bootconfig = false;
  // Of xz, as the kernel's options name it: "X86". Empty if there is none.
  std::string branch_filter{};

  std::string kind() const { return is_bootconfig ? "bootconfig" : to_string(codec); }
};

// A place where the kernel does something other than what the archive says.
struct UnpackProblem {
  enum class Kind {
    stops,            // Nothing after it is unpacked.
    stops_since_7_2,  // Older kernels go on, and so does the reader.
    drops,            // One entry is lost.
    ignores,          // No file is lost: an entry is skipped, or microcode is not loaded early.
  };
  Kind kind;
  // One line each. The cause starts with the byte offset.
  std::string cause;
  std::string cure;
  // Of an entry that is dropped; otherwise the root.
  ImagePath path{};

  // The names in these texts come from the archive, and may hold line breaks.
  static UnpackProblem of(Kind kind, std::string_view cause, std::string_view cure);
};

// A regular file of the archive.
struct ArchivedFile {
  std::string name;
  Bytes data;
};

// The files of an image. Those of an initrd are as the kernel unpacks them, and only an initrd has
// segments and problems.
struct Initrd {
  uint64_t size = 0;
  Tree tree;
  std::vector<Segment> segments;
  std::vector<UnpackProblem> problems;
  // Files that were overwritten, deleted or dropped. They still ship, and anyone can extract them.
  std::vector<ArchivedFile> hidden;
  // For each file that is not empty, the number of the member that gave it its data.
  std::map<ImagePath, size_t> data_members;

  // Those of the tree, each under its first name, then the hidden ones.
  std::vector<ArchivedFile> all_files() const;
};

struct ReadLimits {
  uint64_t unpacked = 8 * kGiB;
  uint64_t entries = 2'000'000;
  unsigned link_depth = kKernelLinkDepth;
};

[[noreturn]] void fail_too_many_entries(const std::string& name, const ReadLimits& limits);

// Says, by member number, whose data to keep. It goes to a temporary file, not to memory.
using KeepData = std::function<bool(size_t member)>;
inline bool keep_all(size_t /*member*/) {
  return true;
}
inline bool keep_none(size_t /*member*/) {
  return false;
}

// Damage goes into `problems`. Only a file that is no initrd at all, or is past a limit, throws.
Initrd read_initrd(const Bytes& image, const std::string& name, const KeepData& keep = keep_all,
                   const ReadLimits& limits = {}, Underneath underneath = {});

// The image's own tree, without what the kernel brings. Fails if the kernel would lose any of it.
Tree whole_tree(Initrd read, const std::string& name);

// The regular files, each under its first name.
std::vector<ArchivedFile> files_of(const Tree& tree);

// Those of `files` that the tree no longer has under their names.
std::vector<ArchivedFile> files_not_in(const Tree& tree, std::vector<ArchivedFile> files);

bool starts_like_initrd(const Bytes& file);

}  // namespace pack::inline formats
