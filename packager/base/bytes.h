#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <typeindex>

namespace pack::inline base {

using Sink = std::function<void(std::string_view)>;

// Immutable bytes that are cheap to copy: a view that keeps its buffer or file mapping alive.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string buffer);
  // For data that lives as long as the program.
  static Bytes borrow(std::string_view data);
  // Maps the first `size` bytes of `fd`, which may be closed afterwards.
  static Bytes map(int fd, size_t size, const std::string& name);

  std::string_view view() const { return view_; }
  const char* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }
  Bytes slice(size_t offset, size_t size = std::string_view::npos) const;

  // Visits the bytes in pieces, so that reading a large mapped file takes little memory.
  void stream(const Sink& visit) const;
  // Says that these bytes will not be needed soon. They stay valid.
  void release() const;

  // What `work_out` makes of these bytes, such as their hash. It is worked out once, and copies
  // share it; borrowed bytes keep nothing. Any thread may ask.
  template <typename Fact>
  std::shared_ptr<const Fact> fact(const std::function<Fact()>& work_out) const {
    return std::static_pointer_cast<const Fact>(
        fact_of_type(typeid(Fact), [&] { return std::make_shared<const Fact>(work_out()); }));
  }

  friend bool operator==(const Bytes& a, const Bytes& b);

 private:
  struct Content;
  using Shared = std::shared_ptr<const void>;
  Shared fact_of_type(std::type_index type, const std::function<Shared()>& work_out) const;

  std::shared_ptr<Content> content_;
  std::string_view view_;
  bool mapped_ = false;
};

// How many files are mapped now.
size_t live_mappings();
// The name of the file that is mapped at `address`, or nullptr. Safe in a signal handler.
const char* mapped_file_at(const void* address);

// Like substr, but empty past the end.
inline std::string_view part_of(std::string_view data, uint64_t offset,
                                uint64_t size = UINT64_MAX) {
  return offset < data.size() ? data.substr(offset, size) : std::string_view();
}

// The text from `offset` up to a NUL, and 64 KiB at most.
std::string c_string(std::string_view data, uint64_t offset = 0);

// The little-endian integer, or struct of them, at `offset`; 0 if `data` is too short to hold it.
template <typename Integer>
Integer load_le(std::string_view data, size_t offset) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  Integer value{};
  if (offset <= data.size() && sizeof value <= data.size() - offset) {
    std::memcpy(&value, data.data() + offset, sizeof value);
  }
  return value;
}

template <typename Integer>
void append_le(std::string& out, Integer value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

constexpr uint64_t align_up(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// Like string_view::find, but several times as fast on megabytes.
size_t find_bytes(std::string_view haystack, std::string_view needle, size_t from = 0);

inline bool contains(std::string_view haystack, std::string_view needle) {
  return find_bytes(haystack, needle) != std::string_view::npos;
}

constexpr uint64_t kKiB = 1024;
constexpr uint64_t kMiB = 1024 * kKiB;
constexpr uint64_t kGiB = 1024 * kMiB;

}  // namespace pack::inline base
