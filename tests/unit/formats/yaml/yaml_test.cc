#include "formats/yaml/yaml.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "base/files.h"
#include "formats/yaml/variables.h"
#include "support/diagnostics.h"

namespace pack::inline formats {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string in_flow_style(const Node& node) {
  if (node.kind == Node::Kind::scalar) return node.scalar;
  Strings parts;
  parts.reserve(node.children.size());
  for (const Node& child : node.children) {
    parts.push_back((node.is_map() ? child.key + ": " : "") + in_flow_style(child));
  }
  if (node.is_null()) return "~";
  return node.is_map() ? "{" + join(parts, ", ") + "}" : "[" + join(parts, ", ") + "]";
}

TEST(Yaml, KeepsScalarsAsTextAndKnowsTheirLines) {
  const Node document = parse_yaml("a: no\r\nb:\r\n  - 1.10\r\n  - 0644\r\nc:\r\nd: |\r\n x", "m");
  EXPECT_EQ(in_flow_style(document), "{a: no, b: [1.10, 0644], c: ~, d: x\n}");
  EXPECT_EQ(document.at("b").origin.str(), "m:2");
  EXPECT_EQ(document.at("b").items().at(1).origin.str(), "m:4");
  EXPECT_THAT(document.texts("a"), ElementsAre("no"));
  EXPECT_THAT(document.texts("c"), ElementsAre());
  EXPECT_EQ(parse_yaml("# nothing\n", "m").origin.str(), "m:1");
}

TEST(Yaml, AKeyOfItsOwnWinsOverAMergedOne) {
  const Node document = parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\n", "m");
  EXPECT_EQ(in_flow_style(document.at("b")), "{y: 3, x: 1}");
}

TEST(Yaml, NamesTheLineAndTheCureOfAMistake) {
  struct Mistake {
    std::string text;
    std::string id;
    int line;
    std::string words;
  };
  const std::vector<Mistake> mistakes{
      {"a: 1\nb: 2\na: 3\n", "bad-manifest", 3, "`a` is repeated: line 1 has it too"},
      {"a: 1\n---\nb: 2\n", "bad-yaml", 3, "remove the `---`"},
      {"a:\n\tb: 1\n", "bad-yaml", 2, "indent with spaces, not tabs"},
      {"a: [${X}]\n", "bad-yaml", 1, "put quotes around a value that has ${NAME}"},
      {"a: \"C:\\dir\"\n", "bad-yaml", 1, "a backslash escapes"},
      {"a: 1\nb: \"dir\\New\"\n", "bad-yaml", 2, "a backslash escapes"},
      {"a: 1\nb: *.ko\n", "bad-yaml", 2, "starts with *"},
      {"a: [1\n", "bad-yaml", 1, "check the indentation, quotes and brackets"},
      {"a: 1\n\xC2\xA0 b: 2\n", "bad-yaml", 2, "no-break space"},
      {"a: &x [*x]\n", "bad-yaml", 1, "inside the value that it names"},
      {",\n", "bad-yaml", 0, "stray comma"},
      {"a: 1\nb: \xE9\n", "not-text", 2, "save the file as UTF-8"},
      {std::string(65, '[') + std::string(65, ']'), "past-limit", 1, "nest too deeply"}};
  for (const Mistake& mistake : mistakes) {
    const Diagnostic found = test::thrown_by([&] { parse_yaml(mistake.text, "m"); });
    EXPECT_EQ(found.id, mistake.id) << mistake.text;
    EXPECT_EQ(found.place, (Origin{"m", mistake.line})) << mistake.text;
    EXPECT_THAT(found.message(), HasSubstr(mistake.words));
  }
}

TEST(Yaml, AliasesCannotFillTheMemory) {
  std::string text = "- &a " + std::string(64 * kKiB, 'x') + "\n";
  for (int i = 0; i < 1024; ++i) text += "- *a\n";
  EXPECT_EQ(test::thrown_by([&] { parse_yaml(text, "m"); }).id, "past-limit");
}

TEST(Yaml, AccessorsSayWhatTheyExpected) {
  const Node document = parse_yaml("list: [a]\nword: b\nnone:\n", "m");
  const auto said = [](const auto& work) { return test::thrown_by(work).message(); };
  EXPECT_THAT(said([&] { document.at("list").text(); }),
              HasSubstr("m:1: `list` should be a single value, but is a list\n"));
  EXPECT_THAT(said([&] { document.at("none").text(); }), HasSubstr("but is empty\n"));
  EXPECT_THAT(said([&] { document.at("word").members(); }),
              HasSubstr("should be a map of keys, but is a single value\n  write `key: value`"));
  EXPECT_THAT(said([&] { document.items(); }), HasSubstr("this should be a list"));
  EXPECT_EQ(said([&] { document.at("gone"); }), "m:1: `gone` is missing here\n  add it");
  EXPECT_EQ(said([&] {
              document.allow_keys({"list", "words", "none"});
            }),
            "m:2: unknown key `word`\n  did you mean `words`?");
}

TEST(Yaml, MergingJoinsMapsAndListsAndReplacesTheRest) {
  Node base = parse_yaml("{map: {a: 1, b: 2}, list: [1], word: x, kept: y, other: [1]}", "base");
  merge(base, parse_yaml("{map: {b: 3}, list: [2], word: z, kept: , other: 2, new: 3}", "over"));
  EXPECT_EQ(in_flow_style(base),
            "{map: {a: 1, b: 3}, list: [1, 2], word: z, kept: y, other: 2, new: 3}");
  EXPECT_EQ(base.at("word").origin.file, "over");
}

Variables variables_from(const std::string& vars, const Definitions& command_line = {}) {
  const Node node = parse_yaml(vars, "base/vars.yaml");
  return {command_line, &node};
}

TEST(Variables, ExpandWithDefaultsAndEscapes) {
  const Variables variables = variables_from("V_A: a${V_B}\nV_B: b\nV_EMPTY: ''\n");
  for (const auto& [text, expanded] : {std::pair("${V_A}/${V_A}", "ab/ab"),
                                       {"${V_NONE:-${V_B}x}", "bx"},
                                       {"${V_EMPTY:-d}${V_B:-d}", "db"},
                                       {"$${V_A} $V_A", "${V_A} $V_A"}}) {
    EXPECT_EQ(variables.expand(text, {}), expanded);
  }
  EXPECT_EQ(variables.find("V_A"), "ab");
  EXPECT_EQ(variables.find("V_NONE"), std::nullopt);
}

TEST(Variables, TheCommandLineWinsOverTheManifestOverTheEnvironment) {
  const std::string vars = "PACK_TEST_VARIABLE: manifest";
  setenv("PACK_TEST_VARIABLE", "environment", 1);
  EXPECT_EQ(variables_from(vars, {{"PACK_TEST_VARIABLE", "flag"}}).find("PACK_TEST_VARIABLE"),
            "flag");
  EXPECT_EQ(variables_from(vars).find("PACK_TEST_VARIABLE"), "manifest");
  EXPECT_EQ(variables_from("OTHER: x").find("PACK_TEST_VARIABLE"), "environment");
  unsetenv("PACK_TEST_VARIABLE");
}

TEST(Variables, MistakesNameTheirPlace) {
  const Variables variables =
      variables_from("V_ONE: ${V_TWO}\nV_TWO: ${V_ONE}\n", {{"V_LONG", std::string(40000, 'x')}});
  const auto said = [&](const char* text) {
    return test::thrown_by([&] { variables.expand(text, {"m", 7}); });
  };
  EXPECT_EQ(said("${V_ONE}").message(),
            "base/vars.yaml:1: variables refer to each other in a cycle: V_ONE -> V_TWO -> V_ONE");
  EXPECT_EQ(said("a${V_ONE").message(), "m:7: `${V_ONE` has no closing brace");
  EXPECT_EQ(said("${V_TOW}").id, "unset-variable");
  EXPECT_THAT(said("${V_TOW}").cure, HasSubstr("did you mean `V_TWO`?"));
  EXPECT_EQ(said("${V_LONG}${V_LONG}").id, "past-limit");
}

TEST(Variables, APathStartsWhereItWasWritten) {
  const Variables variables = variables_from("V_DIR: files", {{"V_FLAG", "given"}});
  const Origin manifest{"app/pack.yaml", 3};
  EXPECT_EQ(variables.expand_path("x/${V_DIR}", manifest), "app/x/files");
  EXPECT_EQ(variables.expand_path("${V_DIR}/x", manifest), "base/files/x");
  EXPECT_EQ(variables.expand_path("${V_FLAG}/x", manifest), "given/x");
  EXPECT_EQ(variables.expand_path("/x", manifest), "/x");
  EXPECT_EQ(variables.expand_path("../x", {"pack:manifests/a.yaml", 1}), "pack:x");

  const TempDir folder;
  write_file(folder / "given.conf", "");
  EXPECT_EQ(variables.expand_path("${V_FLAG}.conf", {folder / "pack.yaml", 1}),
            (folder / "given.conf").native());
}

}  // namespace
}  // namespace pack::inline formats
