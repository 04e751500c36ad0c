#include "base/sha256_lanes.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace pack {
namespace {

constexpr size_t kBlock = 64;

// One word of each lane. Functions take it by reference, since the ABI of a value depends on the
// CPU.
using Words = uint32_t __attribute__((vector_size(kHashLanes * sizeof(uint32_t))));
struct alignas(sizeof(Words)) LaneStates {
  std::array<Words, 8> words;
};
using Blocks = std::array<const char*, kHashLanes>;

// FIPS 180-4, sections 4.2.2 and 5.3.3.
constexpr std::array<uint32_t, 64> kRoundConstants{
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
constexpr std::array<uint32_t, 8> kInitialState{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                                0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};

#define PACK_ROTATE(x, n) ((x) >> (n) | (x) << (32 - (n)))

// Each is the same big-endian word of every lane's block.
using Schedule = std::array<Words, kBlock / sizeof(uint32_t)>;

[[gnu::always_inline]] inline void load_by_word(Schedule& w, const Blocks& blocks) {
  for (size_t lane = 0; lane < kHashLanes; ++lane) {
#pragma GCC unroll 16
    for (size_t i = 0; i < w.size(); ++i) {
      uint32_t word = 0;
      std::memcpy(&word, blocks[lane] + i * sizeof word, sizeof word);
      word = __builtin_bswap32(word);
      std::memcpy(reinterpret_cast<char*>(&w[i]) + lane * sizeof word, &word, sizeof word);
    }
  }
}

// Faster only where a block fits one register. Four riffles of the 16 rows transpose them.
[[gnu::always_inline]] inline void load_by_block(Schedule& w, const Blocks& blocks) {
#pragma GCC unroll 16
  for (size_t lane = 0; lane < kHashLanes; ++lane) {
    __builtin_prefetch(blocks[lane] + 4 * kBlock);
    Words row;
    std::memcpy(&row, blocks[lane], sizeof row);
    w[lane] = (PACK_ROTATE(row, 8) & 0xff00ff00) | (PACK_ROTATE(row, 24) & 0x00ff00ff);
  }
#pragma GCC unroll 4
  for (int riffle = 0; riffle < 4; ++riffle) {
    const Schedule rows = w;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) {
      w[2 * i] = __builtin_shufflevector(rows[i], rows[i + 8], 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5,
                                         21, 6, 22, 7, 23);
      w[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 8], 8, 24, 9, 25, 10, 26, 11, 27, 12,
                                             28, 13, 29, 14, 30, 15, 31);
    }
  }
}

// Section 6.2.2. It is compiled anew into each caller, with that one's instructions.
template <bool kBlockFitsRegister>
[[gnu::always_inline]] inline void add_blocks_inline(LaneStates& states, const Blocks& blocks) {
  Schedule w;  // NOLINT(*-member-init): filled below
  kBlockFitsRegister ? load_by_block(w, blocks) : load_by_word(w, blocks);
  auto [a, b, c, d, e, f, g, h] = states.words;
#pragma GCC unroll 64
  for (size_t t = 0; t < kRoundConstants.size(); ++t) {
    if (t >= 16) {
      const Words& far = w[(t - 15) % 16];
      const Words& near = w[(t - 2) % 16];
      w[t % 16] += (PACK_ROTATE(far, 7) ^ PACK_ROTATE(far, 18) ^ far >> 3) + w[(t - 7) % 16] +
                   (PACK_ROTATE(near, 17) ^ PACK_ROTATE(near, 19) ^ near >> 10);
    }
    const Words t1 = h + (PACK_ROTATE(e, 6) ^ PACK_ROTATE(e, 11) ^ PACK_ROTATE(e, 25)) +
                     (g ^ (e & (f ^ g))) + kRoundConstants[t] + w[t % 16];
    const Words t2 =
        (PACK_ROTATE(a, 2) ^ PACK_ROTATE(a, 13) ^ PACK_ROTATE(a, 22)) + ((a & b) | (c & (a | b)));
    h = g;
    g = f;
    f = e;
    e = d + t1;
    d = c;
    c = b;
    b = a;
    a = t1 + t2;
  }
  const std::array<Words, 8> sums{a, b, c, d, e, f, g, h};
  for (size_t i = 0; i < sums.size(); ++i) states.words[i] += sums[i];
}

#undef PACK_ROTATE

#ifdef __x86_64__
[[gnu::target("avx512f")]] void add_blocks_avx512(LaneStates& states, const Blocks& blocks) {
  add_blocks_inline<true>(states, blocks);
}

[[gnu::target("avx2")]] void add_blocks_avx2(LaneStates& states, const Blocks& blocks) {
  add_blocks_inline<false>(states, blocks);
}
#endif

void add_blocks(LaneStates& states, const Blocks& blocks) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return add_blocks_avx512(states, blocks);
  if (__builtin_cpu_supports("avx2")) return add_blocks_avx2(states, blocks);
#endif
  add_blocks_inline<false>(states, blocks);
}

// Hands out a message's blocks: the whole ones in place, then the rest with its padding.
class Lane {
 public:
  void start(std::string_view message, std::string& digest) {
    digest_ = &digest;
    body_ = message.substr(0, message.size() / kBlock * kBlock);
    padded_.assign(message.substr(body_.size())).push_back('\x80');
    padded_.resize(padded_.size() + 8 <= kBlock ? kBlock - 8 : 2 * kBlock - 8);
    const uint64_t bits = uint64_t{message.size()} * 8;
    for (int shift = 56; shift >= 0; shift -= 8) padded_ += static_cast<char>(bits >> shift);
    ending_ = padded_;
  }

  bool is_idle() const { return ending_.empty(); }
  std::string& digest() const { return *digest_; }

  const char* next_block() {
    std::string_view& rest = body_.empty() ? ending_ : body_;
    const char* block = rest.data();
    rest.remove_prefix(kBlock);
    return block;
  }

 private:
  std::string* digest_ = nullptr;
  std::string_view body_;
  std::string_view ending_;
  std::string padded_;
};

}  // namespace

bool lanes_beat_libcrypto() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_is("intel")) return true;
  unsigned unused = 0;
  unsigned features = 0;
  return __builtin_cpu_supports("avx2") &&
         __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) != 0 &&
         (features & bit_SHA) == 0;
#else
  return false;
#endif
}

std::vector<std::string> sha256_in_lanes(std::span<const std::string_view> messages) {
  static constexpr std::array<char, kBlock> kIdleBlock{};
  std::vector<std::string> digests(messages.size());
  std::array<Lane, kHashLanes> lanes;
  LaneStates states{};
  Blocks blocks{};
  for (size_t started = 0, finished = 0; finished < messages.size();) {
    std::array<bool, kHashLanes> is_ending{};
    for (size_t i = 0; i < kHashLanes; ++i) {
      Lane& lane = lanes[i];
      if (lane.is_idle() && started < messages.size()) {
        lane.start(messages[started], digests[started]);
        for (size_t k = 0; k < kInitialState.size(); ++k) states.words[k][i] = kInitialState[k];
        ++started;
      }
      const bool is_busy = !lane.is_idle();
      blocks[i] = is_busy ? lane.next_block() : kIdleBlock.data();
      is_ending[i] = is_busy && lane.is_idle();
    }
    add_blocks(states, blocks);
    for (size_t i = 0; i < kHashLanes; ++i) {
      if (!is_ending[i]) continue;
      for (const Words& word : states.words)
        lanes[i].digest() += fmt::format("{:08x}", uint32_t{word[i]});
      ++finished;
    }
  }
  return digests;
}

}  // namespace pack
