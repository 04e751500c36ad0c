// Each parser reads back what a generator meant, however it was spelt, and meets damage with an
// Error at worst. The seeds are fixed; tests/fuzz goes further.

#include <gtest/gtest.h>

#include <random>

#include "assemble/manifest/rootfs_config.h"
#include "formats/archive/initrd.h"
#include "formats/archive/writer.h"
#include "formats/image/layering.h"
#include "formats/kernel/config.h"
#include "formats/kernel/symbol_table.h"
#include "symbols/bundle/layout.h"

namespace pack {
namespace {

class ParserProperty : public testing::TestWithParam<unsigned> {
 protected:
  uint32_t below(size_t limit) { return static_cast<uint32_t>(random_() % limit); }
  std::string one_of(const Strings& choices) { return choices[below(choices.size())]; }

  // Returns how many of the damaged copies were refused.
  int damage(const std::string& whole, const std::function<void(const Bytes&)>& parse) {
    int refused = 0;
    for (int round = 0; round < 40; ++round) {
      std::string text = whole;
      text.replace(below(text.size()), below(4), below(3), static_cast<char>(below(256)));
      if (round % 4 == 0) text.resize(below(text.size()));
      try {
        parse(Bytes(text));
      } catch (const Error& error) {
        EXPECT_TRUE(contains(error.what(), "the-input")) << error.what();
        ++refused;
      }
    }
    return refused;
  }

 private:
  std::mt19937 random_{GetParam()};
};

TEST_P(ParserProperty, RootfsList) {
  const std::string ending = one_of({"\n", "\r\n"});
  const Variables variables({{"A", "x"}}, nullptr);
  std::vector<std::tuple<std::string, uint32_t, uint32_t>> meant;
  std::string text;
  for (int i = 0; i < 20; ++i) {
    const uint32_t mode = below(010000);
    const uint32_t uid = below(70000);
    const uint32_t guard = below(3);
    text += Strings{"", "#[cfg($A == \"x\")]" + ending, "#[cfg(any($A != \"x\"))]" + ending}[guard];
    text += fmt::format("{0}{1}/${{A}}{2}{1}{3:o} {4} 0{5}{6}", one_of({"dir", "pipe", "sock"}),
                        one_of({" ", "\t", "   "}), i, mode, uid, ending,
                        one_of({"", ending, "# note" + ending}));
    if (guard != 2) meant.emplace_back(fmt::format("/x{}", i), mode, uid);
  }
  const auto parse = [&](const Bytes& input) {
    decltype(meant) found;
    for (const assemble::RootfsLine& line :
         assemble::parse_rootfs_config(input.view(), "the-input", variables)) {
      found.emplace_back(line.paths.at(0).str(), line.entry.mode, line.entry.uid);
    }
    return found;
  };
  EXPECT_EQ(parse(Bytes(text)), meant);
  EXPECT_GT(damage(text, parse), 0);
}

TEST_P(ParserProperty, KernelConfigInWhichTheLastLineWins) {
  const std::string ending = one_of({"\n", "\r\n"});
  std::map<std::string, std::string> meant;
  std::string text = "CONFIG_X86_64=y" + ending;
  for (int i = 0; i < 60; ++i) {
    const std::string name = fmt::format("OPTION_{}", below(30));
    meant[name] = one_of({"y", "m", "250"});
    text += fmt::format("CONFIG_{}={}{}{}", name, meant[name], ending,
                        one_of({"", ending, "# CONFIG_" + name + " is a comment" + ending}));
  }
  const auto parse = [](const Bytes& input) { return KernelConfig::parse(input, "the-input"); };
  const KernelConfig config = parse(Bytes(text));
  for (const auto& [name, value] : meant) EXPECT_EQ(config.value(name), value) << name;
  damage(text, parse);
}

TEST_P(ParserProperty, KernelSymbolsInAnyOrder) {
  constexpr uint64_t kStart = 0xffffffff81000000;
  Strings lines{fmt::format("{:x} T _stext", kStart)};
  for (uint64_t i = 1; i <= 50; ++i) {
    lines.insert(lines.begin() + below(lines.size()),
                 fmt::format("{:x} {} f{}", kStart + 16 * i, one_of({"t", "T"}), i));
  }
  const KallsymsTable symbols = KallsymsTable::parse(join(lines, "\n"));
  for (uint64_t i = 1; i < 50; ++i) {
    EXPECT_EQ(symbols.names_at(kStart + 16 * i + below(16)), Strings{fmt::format("f{}", i)});
  }
  damage(symbols.text(), [](const Bytes& input) {
    const KallsymsTable damaged = KallsymsTable::parse(input.view());
    EXPECT_EQ(damaged.disagreement(damaged), std::nullopt);
  });
}

TEST_P(ParserProperty, BundleList) {
  symbols::Listing meant;
  for (int i = 0; i < 5; ++i) {
    symbols::BundleItem& item = meant[fmt::format("{:040x}", below(UINT32_MAX))];
    item.name = one_of({"/a", "/\xC3\xA9 \"[{", "\\"});
    item.holds = static_cast<symbols::Holds>(below(4));
    item.paths = Strings(below(3), item.name);
  }
  const auto parse = [](const Bytes& input) { return symbols::parse_listing(input, "the-input"); };
  const symbols::Listing found = parse(Bytes(symbols::listing_text(meant)));
  ASSERT_EQ(found.size(), meant.size());
  for (const auto& [key, item] : meant) {
    const symbols::BundleItem& other = found.at(key);
    EXPECT_TRUE(other.name == item.name && other.holds == item.holds && other.paths == item.paths);
  }
  EXPECT_GT(damage(symbols::listing_text(meant), parse), 0);
}

TEST_P(ParserProperty, ADamagedInitrdIsStillATree) {
  Tree tree;
  for (int i = 0; i < 6; ++i) {
    lay(tree, ImagePath(fmt::format("d{}/f{}", below(3), i)),
        Entry::file(Bytes(std::string(below(50), 'x'))));
  }
  std::string image;
  write_initrd(tree, {static_cast<Codec>(GetParam() % 5), 1}, 0,
               [&](std::string_view piece) { image += piece; });
  size_t problems = 0;
  damage(image, [&](const Bytes& input) {
    const Initrd initrd = read_initrd(input, "the-input");
    problems += initrd.problems.size();
    for (const auto& [path, entry] : initrd.tree) {
      EXPECT_TRUE(initrd.tree.load(path.parent()).is_dir());
    }
  });
  EXPECT_GT(problems, 0U);
}

INSTANTIATE_TEST_SUITE_P(Seeds, ParserProperty, testing::Range(0U, 5U));

}  // namespace
}  // namespace pack
