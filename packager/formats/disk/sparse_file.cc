#include "formats/disk/sparse_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"

namespace pack::inline formats {

SparseFile::SparseFile(const fs::path& path)
    : name_(path), file_(open_file(path, O_WRONLY | O_CREAT | O_EXCL)) {}

void SparseFile::write(uint64_t offset, const Bytes& data) const {
  static const std::string kZeros(256 * kKiB, '\0');
  data.stream([&](std::string_view piece) {
    for (size_t at = 0; at < piece.size(); at += kZeros.size()) {
      const std::string_view part = piece.substr(at, kZeros.size());
      if (!kZeros.starts_with(part)) overwrite(offset + at, part);
    }
    offset += piece.size();
  });
}

void SparseFile::overwrite(uint64_t offset, std::string_view data) const {
  if (lseek(file_.get(), static_cast<off_t>(offset), SEEK_SET) < 0) fail_errno("write", name_);
  write_all(file_.get(), data, name_);
}

void SparseFile::finish(uint64_t size) const {
  if (ftruncate(file_.get(), static_cast<off_t>(size)) != 0) fail_errno("write", name_);
}

}  // namespace pack::inline formats
