#pragma once

#include <sqfs/compressor.h>
#include <sqfs/io.h>
#include <sqfs/super.h>

#include <memory>
#include <string>

#include "base/bytes.h"

// What the reader and the writer of SquashFS share.

namespace pack::inline formats {

struct DestroyObject {
  void operator()(void* object) const { sqfs_destroy(object); }
};
template <typename Object>
using SquashfsObject = std::unique_ptr<Object, DestroyObject>;

struct FreeRecord {
  void operator()(void* record) const { sqfs_free(record); }
};
template <typename Record>
using SquashfsRecord = std::unique_ptr<Record, FreeRecord>;

// Lets a function of the library put what it makes into a smart pointer.
template <typename Owner>
class Receive {
 public:
  explicit Receive(Owner& owner) : owner_(owner) {}
  Receive(const Receive&) = delete;
  Receive& operator=(const Receive&) = delete;
  ~Receive() { owner_.reset(made_); }

  operator typename Owner::pointer *() { return &made_; }  // NOLINT(*-explicit-*)

 private:
  Owner& owner_;
  typename Owner::pointer made_ = nullptr;
};

std::string squashfs_error_text(int code);

// An image in memory, with its superblock read and its decompressor set up.
class SquashfsInput {
 public:
  SquashfsInput(const Bytes& image, std::string name);
  SquashfsInput(const SquashfsInput&) = delete;
  SquashfsInput& operator=(const SquashfsInput&) = delete;
  ~SquashfsInput() = default;

  void check(int code, const std::string& path = "/") const;

  struct File : sqfs_file_t {
    std::string_view bytes;
  } file{};
  sqfs_super_t super{};
  SquashfsObject<sqfs_compressor_t> decompressor;

 private:
  std::string name_;
};

}  // namespace pack::inline formats
