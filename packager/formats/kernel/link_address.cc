// A vmlinux says where it was linked in its program headers. A flat image has no headers, but its
// data and relocations hold many thousands of pointers to its own functions. It was linked at a
// multiple of 2 MiB, so each pointer fits only a few functions, and each fit votes for an address.
// The true address gets a vote from every pointer to a function. Others get votes only by chance.

#include "formats/kernel/link_address.h"

#include <algorithm>
#include <map>
#include <vector>

#include "formats/elf/elf_file.h"

namespace pack::inline formats {
namespace {

constexpr uint64_t kAlignment = 2 * kMiB;
// The winner needs this many votes, and this many times those of any other address.
constexpr size_t kFewestVotes = 100;
constexpr size_t kLead = 3;

uint64_t low_bits(uint64_t address) {
  return address % kAlignment;
}

// Each counts once, since a table of one default handler would outvote the rest.
std::vector<uint64_t> kernel_pointers(std::string_view kernel) {
  std::vector<uint64_t> pointers;
  for (size_t at = 0; at + 8 <= kernel.size(); at += 8) {
    const auto word = load_le<uint64_t>(kernel, at);
    if (word >> 56 == 0xFF) pointers.push_back(word);
  }
  std::ranges::sort(pointers);
  pointers.erase(std::unique(pointers.begin(), pointers.end()), pointers.end());
  return pointers;
}

std::optional<uint64_t> by_pointers(std::string_view kernel, std::span<const uint64_t> functions) {
  std::vector<uint64_t> starts(functions.begin(), functions.end());
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  std::ranges::sort(starts, {}, low_bits);
  std::map<uint64_t, size_t> votes;
  for (const uint64_t pointer : kernel_pointers(kernel)) {
    for (const uint64_t start : std::ranges::equal_range(starts, low_bits(pointer), {}, low_bits)) {
      ++votes[pointer - start];
    }
  }
  const auto winner = std::ranges::max_element(votes, {}, [](auto vote) { return vote.second; });
  if (winner == votes.end() || winner->second < kFewestVotes) return std::nullopt;
  const bool is_clear = std::ranges::all_of(votes, [&](auto vote) {
    return vote.first == winner->first || vote.second * kLead <= winner->second;
  });
  return is_clear ? std::optional(winner->first) : std::nullopt;
}

}  // namespace

std::optional<uint64_t> link_displacement(std::string_view kernel, size_t position,
                                          std::span<const uint64_t> functions) {
  const std::optional<ElfFile> elf = ElfFile::open(Bytes::borrow(kernel));
  if (!elf) return by_pointers(kernel, functions);
  for (const ElfSegment& segment : elf->segments()) {
    if (position - segment.offset < segment.size) return segment.address - segment.offset;
  }
  return std::nullopt;
}

}  // namespace pack::inline formats
