// The kernel's scripts/kallsyms.c writes these tables one after another, each aligned to 8, or from
// Linux 7.0 to 4:
//
//   addresses      (before 6.4) one for each symbol, then a base if they are offsets
//   count          32 bits
//   names          for each symbol a length, then that many token numbers; the first character
//                  of the expansion is the symbol's type
//   markers        the offset in `names` of every 256th symbol
//   name order     (6.1 to 6.3)
//   tokens         256 strings
//   token index    256 offsets of 16 bits
//   addresses      (from 6.4); from 7.0 each is an offset from its own place, and there is no base
//
// Nothing points at them. But a character that occurs in some name is its own token, so the tokens
// hold "0\01\0...9\0"; the rest is found from there, and each table must confirm its neighbour.

#include "formats/kernel/kallsyms.h"

#include <elf.h>

#include <algorithm>
#include <array>

#include "formats/kernel/link_address.h"

namespace pack::inline formats {
namespace {

using namespace std::string_view_literals;
constexpr size_t kNone = std::string_view::npos;
// What 256 names can take, and how far before the tokens the markers can be.
constexpr uint64_t kShortestGroup = uint64_t{256} * 2;
constexpr uint64_t kLongestGroup = uint64_t{256} * 256;
constexpr size_t kMarkerSearch = 8 * kMiB;

struct Tokens {
  std::array<std::string_view, 256> text;
  size_t start = 0;
  size_t index_end = 0;
};

struct Names {
  size_t count_at = 0;
  std::vector<KernelSymbol> symbols;
};

std::optional<Tokens> tokens_around(std::string_view kernel, size_t digits) {
  size_t end = digits;
  for (unsigned token = '0'; token < 256; ++token) {
    end = kernel.find('\0', end);
    if (end++ == kNone) return std::nullopt;
  }
  for (size_t index = end; index < end + 8; ++index) {
    const auto offset_of = [&](size_t token) {
      return load_le<uint16_t>(kernel, index + 2 * token);
    };
    if (offset_of(0) != 0 || offset_of('0') > digits || offset_of('9') != offset_of('0') + 18) {
      continue;
    }
    Tokens tokens{{}, digits - offset_of('0'), index + 512};
    size_t at = tokens.start;
    size_t token = 0;
    for (; token < 256 && at == tokens.start + offset_of(token) && at < end; ++token) {
      tokens.text.at(token) = kernel.substr(at, kernel.find('\0', at) - at);
      at += tokens.text.at(token).size() + 1;
    }
    if (token == 256) return tokens;
  }
  return std::nullopt;
}

// Markers were as wide as a pointer before 4.20.
std::vector<uint64_t> markers_at(std::string_view kernel, size_t at, size_t width) {
  std::vector<uint64_t> markers{0};
  for (;;) {
    const uint64_t next = load_le<uint32_t>(kernel, at + width * markers.size());
    if (next < markers.back() + kShortestGroup || next > markers.back() + kLongestGroup) {
      return markers;
    }
    markers.push_back(next);
  }
}

std::optional<std::vector<KernelSymbol>> read_names(std::string_view names, size_t count,
                                                    const std::vector<uint64_t>& markers,
                                                    const Tokens& tokens) {
  std::vector<KernelSymbol> symbols;
  size_t at = 0;
  for (size_t i = 0; i < count; ++i) {
    if (i % 256 == 0 && markers[i / 256] != at) return std::nullopt;
    size_t length = load_le<uint8_t>(names, at++);
    if (length >= 0x80) length = (length & 0x7F) | size_t{load_le<uint8_t>(names, at++)} << 7;
    if (length == 0 || at + length > names.size()) return std::nullopt;
    std::string text;
    for (const char token : names.substr(at, length)) {
      text += tokens.text.at(static_cast<unsigned char>(token));
    }
    if (text.empty()) return std::nullopt;
    symbols.push_back({0, text[0], text.substr(1)});
    at += length;
  }
  if (names.size() - at >= 8) return std::nullopt;
  return symbols;
}

std::optional<Names> names_before(std::string_view kernel, size_t markers_start,
                                  const std::vector<uint64_t>& markers, const Tokens& tokens) {
  if (markers.back() + kLongestGroup + 8 > markers_start) return std::nullopt;
  const size_t latest = (markers_start - markers.back()) / 4 * 4;
  for (size_t start = latest; start + kLongestGroup > latest; start -= 4) {
    for (const size_t count_at : {start - 8, start - 4}) {
      const size_t count = load_le<uint32_t>(kernel, count_at);
      const size_t groups = (count + 255) / 256;
      if (groups != markers.size()) continue;
      if (auto symbols =
              read_names(kernel.substr(start, markers_start - start), count, markers, tokens)) {
        return Names{count_at, std::move(*symbols)};
      }
    }
  }
  return std::nullopt;
}

std::optional<Names> find_names(std::string_view kernel, const Tokens& tokens) {
  for (size_t at = tokens.start / 4 * 4; at >= 4 && at + kMarkerSearch > tokens.start;) {
    at -= 4;
    if (load_le<uint32_t>(kernel, at) != 0) continue;
    for (const size_t width : {size_t{4}, size_t{8}}) {
      std::vector<uint64_t> markers = markers_at(kernel, at, width);
      // The word after the last marker may look like one more.
      for (int tries = 0; tries < 2 && markers.size() >= 4; ++tries, markers.pop_back()) {
        if (auto names = names_before(kernel, at, markers, tokens)) return names;
      }
    }
  }
  return std::nullopt;
}

// A relocatable Image has 0 where an address belongs, and a relocation that fills it in at boot.
// The base is the address of the first symbol, which lies at the very start of the Image or close
// to it.
uint64_t relocated_base(std::string_view kernel, size_t base_at) {
  for (size_t at = 0; at + sizeof(Elf64_Rela) <= kernel.size(); at += 8) {
    const auto info = load_le<uint64_t>(kernel, at + offsetof(Elf64_Rela, r_info));
    if (info != R_AARCH64_RELATIVE && info != R_RISCV_RELATIVE) continue;
    const auto place = load_le<uint64_t>(kernel, at + offsetof(Elf64_Rela, r_offset));
    const auto value = load_le<uint64_t>(kernel, at + offsetof(Elf64_Rela, r_addend));
    const uint64_t image_start = place - base_at;
    if (image_start % (64 * kKiB) == 0 && value >= image_start &&
        value - image_start <= 64 * kKiB) {
      return value;
    }
  }
  return 0;
}

bool are_kernel_addresses(const std::vector<KernelSymbol>& symbols) {
  const uint64_t middle = symbols[symbols.size() / 2].address;
  return std::ranges::is_sorted(symbols, {}, &KernelSymbol::address) && middle >> 63 == 1 &&
         symbols.back().address > middle && symbols.back().address - middle < 2 * kGiB;
}

bool read_offsets(std::string_view kernel, size_t start, std::vector<KernelSymbol>& symbols) {
  const size_t base_at = align_up(start + 4 * symbols.size(), 8);
  auto base = load_le<uint64_t>(kernel, base_at);
  // With absolute per-CPU symbols, offsets count down from -1, and the others are addresses.
  const bool count_down = load_le<int32_t>(kernel, start + 4 * (symbols.size() - 1)) < 0;
  if (base == 0) base = relocated_base(kernel, base_at);
  for (size_t i = 0; i < symbols.size(); ++i) {
    const auto offset = static_cast<uint64_t>(int64_t{load_le<int32_t>(kernel, start + 4 * i)});
    if (!count_down) {
      symbols[i].address = base + (offset & UINT32_MAX);
    } else {
      symbols[i].address = offset >> 63 == 0 ? offset : base - 1 - offset;
    }
  }
  return are_kernel_addresses(symbols);
}

bool read_offsets_from_themselves(std::string_view kernel, size_t start,
                                  std::vector<KernelSymbol>& symbols) {
  // The code lies before the tables. Offsets from a base start at 0 instead.
  if (load_le<int32_t>(kernel, start) >= 0) return false;
  std::vector<uint64_t> functions;
  for (size_t i = 0; i < symbols.size(); ++i) {
    const size_t at = start + 4 * i;
    symbols[i].address = at + static_cast<uint64_t>(int64_t{load_le<int32_t>(kernel, at)});
    if (symbols[i].type == 't' || symbols[i].type == 'T') functions.push_back(symbols[i].address);
  }
  const std::optional<uint64_t> displacement = link_displacement(kernel, start, functions);
  if (!displacement) return false;
  for (KernelSymbol& symbol : symbols) symbol.address += *displacement;
  return are_kernel_addresses(symbols);
}

bool read_addresses(std::string_view kernel, const Tokens& tokens, Names& names) {
  std::vector<KernelSymbol>& symbols = names.symbols;
  if (names.count_at < 8 * symbols.size() + 8) return false;
  if (read_offsets(kernel, names.count_at - 8 - align_up(4 * symbols.size(), 8), symbols) ||
      read_offsets(kernel, align_up(tokens.index_end, 8), symbols) ||
      read_offsets_from_themselves(kernel, align_up(tokens.index_end, 4), symbols)) {
    return true;
  }
  for (const size_t start : {names.count_at - 8 * symbols.size(), align_up(tokens.index_end, 8)}) {
    for (size_t i = 0; i < symbols.size(); ++i) {
      symbols[i].address = load_le<uint64_t>(kernel, start + 8 * i);
    }
    if (are_kernel_addresses(symbols)) return true;
  }
  return false;
}

}  // namespace

KallsymsTable decode_kallsyms(std::string_view kernel) {
  constexpr std::string_view kDigits = "0\0001\0002\0003\0004\0005\0006\0007\0008\0009\0"sv;
  for (size_t at = find_bytes(kernel, kDigits); at != kNone;
       at = find_bytes(kernel, kDigits, at + 1)) {
    const std::optional<Tokens> tokens = tokens_around(kernel, at);
    if (!tokens) continue;
    std::optional<Names> names = find_names(kernel, *tokens);
    if (names && read_addresses(kernel, *tokens, *names)) {
      return KallsymsTable(std::move(names->symbols));
    }
  }
  return {};
}

}  // namespace pack::inline formats
