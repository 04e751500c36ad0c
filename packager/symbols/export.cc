#include "symbols/export.h"

#include <fcntl.h>
#include <zstd.h>

#include <algorithm>

#include "archive/codec.h"
#include "archive/layout.h"
#include "base/error.h"
#include "base/parallel.h"

namespace pack {
namespace {

constexpr int kLevel = 3;
// Each worker holds a few jobs' worth of memory. The output is the same for any number of them.
constexpr unsigned kMostWorkers = 8;
constexpr int kJobSize = 8 * kMiB;

class ZstdFile {
 public:
  ZstdFile(const fs::path& path, std::string name)
      : file_(open_file(path, O_WRONLY | O_CREAT | O_TRUNC)), name_(std::move(name)) {
    if (!zstd_) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_compressionLevel, kLevel);
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_nbWorkers,
                           static_cast<int>(std::min(jobs(), kMostWorkers)));
    ZSTD_CCtx_setParameter(zstd_.get(), ZSTD_c_jobSize, kJobSize);
  }

  void write(std::string_view data, ZSTD_EndDirective what = ZSTD_e_continue) {
    ZSTD_inBuffer in{data.data(), data.size(), 0};
    size_t pending = 0;
    do {
      ZSTD_outBuffer out{buffer_.data(), buffer_.size(), 0};
      pending = ZSTD_compressStream2(zstd_.get(), &out, &in, what);
      if (ZSTD_isError(pending) != 0)
        fail("cannot compress {}: {}", name_, ZSTD_getErrorName(pending));
      write_all(file_.get(), {buffer_.data(), out.pos}, name_);
      size_ += out.pos;
    } while (in.pos < in.size || (what == ZSTD_e_end && pending > 0));
  }

  uint64_t finish() {
    write("", ZSTD_e_end);
    return size_;
  }

 private:
  Fd file_;
  std::string name_;
  std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> zstd_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string buffer_ = std::string(kMiB, '\0');
  uint64_t size_ = 0;
};

uint64_t write_tarball(const FileList& files, const fs::path& path, const std::string& name,
                       int64_t time) {
  ZstdFile out(path, name);
  std::vector<std::pair<ImagePath, Entry>> entries;
  for (const ListedFile& file : files) {
    entries.emplace_back(file.path,
                         file.link.empty() ? Entry::file(file.data) : Entry::symlink(file.link));
  }
  visit_bytes(lay_out(entries, ArchiveFormat::tar, time), 0, UINT64_MAX,
              [&](std::string_view data) { out.write(data); });
  return out.finish();
}

}  // namespace

uint64_t export_bundle(const Bundle& bundle, const fs::path& file, int64_t time) {
  const FileList files = bundle.files();
  if (is_dir(file)) fail("{} is a directory\n  name the .tar.zst file to write", file.native());
  if (is_present(file) && !is_file(file)) return write_tarball(files, file, file, time);
  if (const Bytes old = is_file(file) ? read_file(file) : Bytes();
      !old.empty() && detect_codec(old.view()) != Codec::zstd) {
    fail("{} is no exported bundle, and this would replace it\n  name another file", file.native());
  }
  // The old file may be the one that is being read, and stays if anything fails.
  const fs::path target = fs::weakly_canonical(fs::absolute(file));
  const TempDir drafts(target.parent_path());
  const uint64_t size = write_tarball(files, drafts / "draft", file, time);
  rename_file(drafts / "draft", target);
  return size;
}

}  // namespace pack
