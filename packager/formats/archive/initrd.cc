#include "formats/archive/initrd.h"

#include <sys/stat.h>

#include "base/files.h"
#include "formats/archive/decoder.h"
#include "formats/archive/dropped_members.h"
#include "formats/archive/file_kind.h"
#include "formats/archive/kernel_codecs.h"
#include "formats/archive/newc.h"
#include "formats/image/hard_links.h"

namespace pack::inline formats {
namespace {

using Kind = UnpackProblem::Kind;

constexpr size_t kPathMax = ImagePath::kLongestPath + 1;
constexpr size_t kPlainPiece = 4 * kMiB;

// The unpacked bytes of one segment.
class Input {
 public:
  explicit Input(Bytes plain) : plain_(std::move(plain)) {}
  explicit Input(Decoder& decoder) : decoder_(&decoder) {}

  bool is_plain() const { return decoder_ == nullptr; }
  uint64_t position() const { return position_; }

  // What comes next; empty at the end.
  std::string_view peek() {
    if (!piece_.empty()) return piece_;
    if (decoder_ != nullptr) return piece_ = decoder_->next();
    if (position_ >= kPlainPiece) plain_.slice(position_ - kPlainPiece, kPlainPiece).release();
    return piece_ = plain_.slice(position_, kPlainPiece).view();
  }
  void advance(size_t count) {
    piece_.remove_prefix(count);
    position_ += count;
  }
  // `what` names these bytes, in case the data ends first.
  template <typename Visit>
  void take(uint64_t count, const std::string& what, Visit visit) {
    while (count > 0) {
      const std::string_view piece = peek().substr(0, count);
      if (piece.empty() && is_plain()) throw UnpackingStops{"the image ends inside " + what};
      if (piece.empty()) {
        throw UnpackingStops{
            "the segment ends inside " + what,
            "a compressed segment must end between entries: split the archive there"};
      }
      visit(piece);
      advance(piece.size());
      count -= piece.size();
    }
  }
  std::string take_text(uint64_t count, const std::string& what) {
    std::string text;
    take(count, what, [&](std::string_view piece) { text += piece; });
    return text;
  }

 private:
  Bytes plain_;
  Decoder* decoder_ = nullptr;
  std::string_view piece_;
  uint64_t position_ = 0;
};

// Follows unpack_to_rootfs in the kernel's init/initramfs.c.
class Reader {
 public:
  Reader(Bytes image, std::string name, KeepData keep, const ReadLimits& limits,
         Underneath underneath)
      : image_(std::move(image)),
        name_(std::move(name)),
        keep_(std::move(keep)),
        limits_(limits),
        replay_(limits.link_depth, underneath) {}

  Initrd read() && {
    initrd_.size = image_.size();
    const std::optional<Segment> bootconfig = cut_off_bootconfig();
    try {
      read_segments();
    } catch (const UnpackingStops& stop) {
      report(Kind::stops, "the kernel stops unpacking: " + stop.cause, stop.cure);
    }
    if (initrd_.segments.empty() && initrd_.problems.empty()) refuse(image_.view(), "");
    if (bootconfig) initrd_.segments.push_back(*bootconfig);
    attach_data();
    dropped_.excuse_harmless(initrd_);
    return std::move(initrd_);
  }

 private:
  // Where a regular file's data is: in the image, or in the spool.
  struct Stored {
    std::string name;
    uint64_t size;
    uint64_t offset;
    enum { nowhere, image, spool } place;
  };

  [[noreturn]] void refuse(std::string_view data, const std::string& wrapping) const {
    fail("not-an-initrd",
         "{} is not an initrd: it looks like {}{}\n  an initrd is a newc cpio archive, plain or "
         "compressed; a root filesystem or a container image will do too\n"
         "  a kernel goes after --kernel, and a program into a manifest for `pack build`",
         name_, describe_contents(data), wrapping);
  }

  std::string current_place() const {
    std::string place = fmt::format("at byte {}", segment_offset_ + inner_offset_);
    if (segment_codec_ != Codec::none) {
      place =
          fmt::format("in the {} segment at byte {}", to_string(segment_codec_), segment_offset_);
      if (inner_offset_ > 0) place += fmt::format(", at unpacked byte {}", inner_offset_);
    }
    return place;
  }

  void report(Kind kind, const std::string& cause, const std::string& cure) {
    initrd_.problems.push_back(UnpackProblem::of(kind, current_place() + ", " + cause, cure));
  }

  std::optional<Segment> cut_off_bootconfig() {
    constexpr std::string_view kMagic = "#BOOTCONFIG\n";
    // A boot loader may round the size up to a multiple of 4.
    for (size_t slack = 0; slack < 4 && image_.size() >= 8 + kMagic.size() + slack; ++slack) {
      const size_t footer = image_.size() - slack - kMagic.size() - 8;
      if (!image_.view().substr(footer + 8).starts_with(kMagic)) continue;
      const auto size = load_le<uint32_t>(image_.view(), footer);
      const auto checksum = load_le<uint32_t>(image_.view(), footer + 4);
      if (size > footer || sum_of_bytes(image_.view().substr(footer - size, size)) != checksum) {
        break;
      }
      const Segment segment{footer - size, image_.size() - (footer - size), Codec::none, size, 0,
                            true};
      image_ = image_.slice(0, segment.offset);
      return segment;
    }
    return std::nullopt;
  }

  void read_segments() {
    for (size_t offset = 0;;) {
      offset = image_.view().find_first_not_of('\0', offset);
      if (offset == std::string_view::npos) return;
      const std::string_view rest = image_.view().substr(offset);
      const std::optional<Codec> codec = detect_codec(rest);
      const bool after_plain = !initrd_.segments.empty() && segment_codec_ == Codec::none;
      segment_offset_ = offset;
      segment_codec_ = Codec::none;
      inner_offset_ = 0;
      if (!codec && !rest.starts_with("0707")) reject_unknown(rest);
      if (offset % 4 != 0 && (!codec || after_plain)) {
        throw UnpackingStops{"this segment does not start on a multiple of 4 bytes",
                             "pad what comes before it with zeros: `truncate -s %4 FILE`"};
      }
      segment_codec_ = codec.value_or(Codec::none);
      // A segment that the kernel stops in counts as reaching to the end.
      initrd_.segments.push_back({offset, rest.size(), segment_codec_});
      initrd_.segments.back().size = codec ? read_compressed(*codec, offset) : read_plain(offset);
      offset += initrd_.segments.back().size;
    }
  }

  [[noreturn]] void reject_unknown(std::string_view rest) const {
    if (initrd_.segments.empty()) refuse(image_.view(), "");
    if (image_.view().ends_with("#BOOTCONFIG\n")) {
      throw UnpackingStops{"the bootconfig has a wrong size or checksum",
                           "attach it again with `bootconfig -a`"};
    }
    throw UnpackingStops{"what follows is no segment but " + describe_contents(rest),
                         "remove it; only zeros may lie between segments"};
  }

  size_t read_plain(size_t offset) {
    Input input(image_.slice(offset));
    bool trailer = false;
    do {
      trailer = read_member(input);
      skip_zeros(input);
    } while (!trailer && input.position() % 4 == 0 && input.peek().starts_with('0'));
    return input.position();
  }

  size_t read_compressed(Codec codec, size_t offset) {
    require_kernel_flavour(codec, image_.view().substr(offset));
    if (codec == Codec::xz)
      initrd_.segments.back().branch_filter = xz_branch_filter(image_.view().substr(offset));
    const std::unique_ptr<Decoder> decoder = Decoder::open(codec, image_.slice(offset));
    Input input(*decoder);
    try {
      // Only before the very first member does the kernel not skip zeros.
      if (members_ == 0 && !input.peek().starts_with("0707")) {
        if (!input.peek().empty() && !input.peek().starts_with('\0')) {
          refuse(input.peek(), ", compressed with " + to_string(codec));
        }
        throw UnpackingStops{"the first segment does not start with an entry",
                             "remove it, or its leading zeros"};
      }
      for (skip_zeros(input); !input.peek().empty(); skip_zeros(input)) {
        inner_offset_ = input.position();
        if (input.position() % 4 != 0 || !input.peek().starts_with('0')) {
          throw UnpackingStops{
              "there is junk between entries",
              "a compressed segment holds only newc entries, each on a multiple of 4 bytes"};
        }
        read_member(input);
      }
    } catch (const DecodeError& error) {
      inner_offset_ = input.position();
      throw UnpackingStops{"the stream " + error.diagnostic().cause};
    }
    return decoder->consumed();
  }

  void charge(uint64_t bytes) {
    initrd_.segments.back().unpacked_size += bytes;
    unpacked_ += bytes;
    if (unpacked_ <= limits_.unpacked) return;
    fail("past-limit",
         "{} unpacks to more than {}\n  if that is right, raise the limit with --max-unpacked",
         name_, human_size(limits_.unpacked));
  }

  void skip_zeros(Input& input) {
    while (input.peek().starts_with('\0')) {
      const size_t zeros = std::min(input.peek().find_first_not_of('\0'), input.peek().size());
      input.advance(zeros);
      charge(zeros);
    }
  }

  static NewcHeader read_header(Input& input) {
    const std::string text = input.take_text(6, "a header");
    if (text == "070707") {
      throw UnpackingStops{"this is cpio's odc format, not newc", "make it with `cpio -o -H newc`"};
    }
    if (text != "070701" && text != "070702") throw UnpackingStops{"there is no cpio header here"};
    return parse_newc_header(text + input.take_text(kNewcHeaderSize - 6, "a header"));
  }

  // No kernel that minds gets past the first such header, so only that one is reported.
  void check_fields(const NewcHeader& header) {
    if (header.malformed_field.empty() || std::exchange(seen_malformed_, true)) return;
    report(Kind::stops_since_7_2,
           fmt::format("Linux 7.2 and later stop unpacking: the header's field `{}` is not eight "
                       "hexadecimal digits",
                       header.malformed_field),
           "make the archive again, with `cpio -o -H newc` or `pack build`");
  }

  // Returns true for a trailer.
  bool read_member(Input& input) {
    const uint64_t start = inner_offset_ = input.position();
    NewcHeader header = read_header(input);
    check_fields(header);
    Member& member = header.member;
    const uint64_t name_span = align_up(kNewcHeaderSize + header.name_size, 4) - kNewcHeaderSize;
    const uint64_t span = align_up(kNewcHeaderSize + name_span + member.size, 4);
    charge(span);
    if (++members_ > limits_.entries) fail_too_many_entries(name_, limits_);

    bool trailer = false;
    if (header.name_size == 0 || header.name_size > kPathMax) {
      report(Kind::drops, "the kernel drops an entry whose name is empty or over 4095 bytes",
             "shorten the path");
    } else {
      member.name = input.take_text(name_span, "a name");
      if (member.name[header.name_size - 1] != '\0') {
        throw UnpackingStops{"a name does not end with a NUL byte"};
      }
      member.name.resize(member.name.find('\0'));
      trailer = member.name == kTrailerName && !S_ISLNK(member.mode) &&
                (member.size == 0 || S_ISREG(member.mode));
      if (trailer) {
        replay_.end_archive();
      } else {
        read_body(input, header);
      }
    }
    input.take(start + span - input.position(), member.name, [](std::string_view) {});
    return trailer;
  }

  void read_body(Input& input, NewcHeader& header) {
    Member& member = header.member;
    ++initrd_.segments.back().members;
    std::optional<Replay::Obstacle> obstacle;
    if (S_ISLNK(member.mode) ? member.size > kPathMax : member.size > 0 && !S_ISREG(member.mode)) {
      obstacle = Replay::Obstacle{"it has more data than its type allows"};
    } else {
      if (S_ISLNK(member.mode)) member.target = c_string(input.take_text(member.size, member.name));
      obstacle = replay_.apply(member, stored_.size());
    }
    obstacle ? report_drop(member, *obstacle) : dropped_.note_made(member);
    if (!S_ISREG(member.mode)) return;
    check_microcode(member.name);
    const uint32_t sum = store_data(input, header);
    if (header.has_checksum && sum != header.checksum && !obstacle) {
      throw UnpackingStops{member.name + " fails its checksum"};
    }
  }

  void report_drop(const Member& member, const Replay::Obstacle& obstacle) {
    dropped_.add({initrd_.problems.size(), current_place(), member, obstacle.cause});
    report(Kind::drops, fmt::format("the kernel drops {}: {}", member.name, obstacle.cause),
           obstacle.is_orphan ? "put each directory before its contents in the archive"
                              : "remove the entry, or what is in its way");
  }

  void check_microcode(std::string_view name) {
    seen_compressed_ = seen_compressed_ || segment_codec_ != Codec::none;
    const bool dotted = name.starts_with("./");
    if (!is_early_microcode(name.substr(dotted ? 2 : 0)) || (!dotted && !seen_compressed_)) return;
    report(Kind::ignores, fmt::format("{} is not loaded as early microcode", name),
           "it must come first, uncompressed, and named without `./`");
  }

  // Returns the sum of the bytes, where the header has one to compare it with.
  uint32_t store_data(Input& input, const NewcHeader& header) {
    const Member& member = header.member;
    Stored stored{member.name, member.size, 0, Stored::nowhere};
    if (keep_(stored_.size())) {
      stored.place = input.is_plain() ? Stored::image : Stored::spool;
      stored.offset = input.is_plain() ? segment_offset_ + input.position() : spool_.size();
    }
    stored_.push_back(stored);
    uint32_t sum = 0;
    input.take(member.size, member.name, [&](std::string_view piece) {
      if (header.has_checksum) sum += sum_of_bytes(piece);
      if (stored.place == Stored::spool) spool_.append(piece);
    });
    return sum;
  }

  void attach_data() {
    const Bytes spooled = spool_.finish();
    const auto data_of = [&](const Stored& stored) {
      if (stored.place == Stored::nowhere) return Bytes();
      return (stored.place == Stored::image ? image_ : spooled).slice(stored.offset, stored.size);
    };
    Replay::Result result = std::move(replay_).finish();
    std::vector<bool> visible(stored_.size());
    for (const auto& [path, number] : result.data_members) {
      Entry& entry = *result.tree.find(path);
      entry.data = data_of(stored_[number]);
      // The kernel sets a file's size before it writes, so one that is cut short keeps it.
      entry.unread_size = stored_[number].size - entry.data.size();
      visible[number] = true;
    }
    for (size_t number = 0; number < stored_.size(); ++number) {
      if (visible[number] || stored_[number].size == 0) continue;
      initrd_.hidden.push_back({stored_[number].name, data_of(stored_[number])});
    }
    initrd_.tree = std::move(result.tree);
    initrd_.data_members = std::move(result.data_members);
  }

  Bytes image_;
  std::string name_;
  KeepData keep_;
  ReadLimits limits_;
  Replay replay_;
  Initrd initrd_;
  Spool spool_;
  std::vector<Stored> stored_;
  uint64_t members_ = 0;
  uint64_t unpacked_ = 0;
  DroppedMembers dropped_;
  bool seen_compressed_ = false;
  bool seen_malformed_ = false;
  // The place that the next report names.
  uint64_t segment_offset_ = 0;
  Codec segment_codec_ = Codec::none;
  uint64_t inner_offset_ = 0;
};

}  // namespace

UnpackProblem UnpackProblem::of(Kind kind, std::string_view cause, std::string_view cure) {
  return {kind, replace_all(cause, "\n", "\\n"), replace_all(cure, "\n", "\\n")};
}

void fail_too_many_entries(const std::string& name, const ReadLimits& limits) {
  fail("past-limit",
       "{} has more than {} entries\n  if that is right, raise the limit with --max-entries", name,
       limits.entries);
}

// pack writes every header anew, so one that only newer kernels refuse does no harm.
Tree whole_tree(Initrd read, const std::string& name) {
  for (const UnpackProblem& problem : read.problems) {
    if (problem.kind == Kind::stops || problem.kind == Kind::drops) {
      fail("unpack", "{} does not unpack whole: {}\n  {}", name, problem.cause, problem.cure);
    }
  }
  drop_built_in(read.tree);
  return std::move(read.tree);
}

std::vector<ArchivedFile> files_of(const Tree& tree) {
  std::vector<ArchivedFile> files;
  SeenFiles seen;
  for (const auto& [path, entry] : tree) {
    if (entry.is_file() && seen.is_new(entry)) files.push_back({path.str(), entry.data});
  }
  return files;
}

std::vector<ArchivedFile> files_not_in(const Tree& tree, std::vector<ArchivedFile> files) {
  std::erase_if(files, [&](const ArchivedFile& file) {
    const Entry* entry = tree.find(ImagePath(file.name));
    if (entry == nullptr) entry = tree.follow(file.name);
    return entry != nullptr && entry->data == file.data;
  });
  return files;
}

std::vector<ArchivedFile> Initrd::all_files() const {
  std::vector<ArchivedFile> files = files_of(tree);
  files.insert(files.end(), hidden.begin(), hidden.end());
  return files;
}

bool starts_like_initrd(const Bytes& file) {
  return file.view().starts_with("0707") || first_decoded_piece(file).starts_with("0707");
}

Initrd read_initrd(const Bytes& image, const std::string& name, const KeepData& keep,
                   const ReadLimits& limits, Underneath underneath) {
  return Reader(image, name, keep, limits, underneath).read();
}

}  // namespace pack::inline formats
