#include "profile/model/matching.h"

#include <gtest/gtest.h>

#include "base/bytes.h"
#include "base/text.h"
#include "profile/model/interner.h"
#include "profile/model/summary.h"
#include "support/diagnostics.h"

namespace pack::profile {
namespace {

using enum Profile::Knowledge;

// A sample for each stack, whose frames are FILE:FUNCTION. An inlined function starts with a +.
Profile profile_of(const std::string& thread, const Strings& stacks) {
  Profile profile{thread + ".data", "cpu-clock"};
  profile.threads = {{thread}};
  Interner functions(profile.functions);
  for (const std::string& text : stacks) {
    profile.samples.push_back({0, 0, static_cast<uint32_t>(profile.stacks.size()), 1});
    Profile::Stack& stack = profile.stacks.emplace_back();
    for (const std::string_view frame : split(text, ' ')) {
      const std::string object(frame.substr(0, frame.find(':')));
      const bool is_inlined = contains(frame, ":+");
      const std::string name(frame.substr(object.size() + (is_inlined ? 2 : 1)));
      stack.push_back(static_cast<uint32_t>(profile.frames.size()));
      profile.frames.push_back({functions.index_of({name, object}, 0), 0, 0, is_inlined});
      profile.objects[object] = inlined_functions;
    }
  }
  return profile;
}

size_t changed_between(Profile earlier, Profile later) {
  match_builds(later, earlier);
  return static_cast<size_t>(std::ranges::count_if(
      Summary(later, &earlier).stacks,
      [](const auto& entry) { return entry.second.samples != entry.second.samples_before; }));
}

size_t changed_stacks(const Strings& earlier, const Strings& later) {
  return changed_between(profile_of("app", earlier), profile_of("app", later));
}

TEST(Matching, AFileIsTheSameUnderAnotherVersionOrName) {
  EXPECT_EQ(changed_stacks({"libw.so.1.2.3:work"}, {"libw.so.1.2.4:work"}), 0U);
  EXPECT_EQ(changed_stacks({"libc-2.31.so:[libc-2.31.so]"}, {"libc.so.6:[libc.so.6]"}), 0U);
  EXPECT_EQ(changed_stacks({"libold.so:work libold.so:step"}, {"libnew.so:work libnew.so:step"}),
            0U);
  EXPECT_EQ(
      changed_between(profile_of("before", {"before:main"}), profile_of("after", {"after:main"})),
      0U);
}

TEST(Matching, AFunctionIsTheSameAsAnotherCloneOrInAnotherFile) {
  EXPECT_EQ(changed_stacks({"app:work.constprop.0"}, {"app:work.isra.3"}), 0U);
  EXPECT_EQ(changed_stacks({"app:main app:work"}, {"app:main libwork.so:work"}), 0U);
}

TEST(Matching, WhatAnyEditChangesInANameDoesNotCount) {
  EXPECT_EQ(changed_stacks({"app:f", "app:f"}, {"app:f.constprop.0", "app:f.constprop.1"}), 0U);
  EXPECT_EQ(changed_stacks({"app:main.Sum[go.shape.int_0]"}, {"app:main.Sum[...]"}), 0U);
}

// The name that the two functions are compared under, or "" if they stay apart.
std::string common_name(const std::string& earlier, const std::string& later) {
  Profile before = profile_of("app", {"app:f"});
  Profile after = before;
  before.functions[0].name = earlier;
  after.functions[0].name = later;
  match_builds(after, before);
  return after.functions[0] == before.functions[0] ? after.functions[0].name : "";
}

TEST(Matching, ALambdaIsTheSameUnderAnotherNumberAndWhereItIsInlined) {
  EXPECT_EQ(
      common_name("f(int)::{lambda(int)#1}::operator()", "f(int)::{lambda(int)#2}::operator()"),
      "f(int)::{lambda}::operator()");
  EXPECT_EQ(
      common_name("f::{lambda at 31}::operator()", "f(int)::{lambda(void (*)())#2}::operator()"),
      "f(int)::{lambda}::operator()");
  EXPECT_EQ(common_name("run<f(int)::<lambda(std::pair<A, B>)> >",
                        "run<f(int)::{lambda(std::pair<A, B>)#2}>"),
            "run<f(int)::{lambda}>");
  EXPECT_EQ(common_name("f()::$_0::operator()", "f()::$_12::operator()"),
            "f()::{lambda}::operator()");
  EXPECT_EQ(common_name("f::{lambda at 31}::operator()", "g::{lambda at 31}::operator()"), "");
}

TEST(Matching, ATemplateIsTheSameHoweverItIsSpelt) {
  EXPECT_EQ(common_name("Set<long unsigned int, const char*, 4>::add",
                        "Set<unsigned long, char const*, 4ul>::add"),
            "Set<unsigned long, char const*, 4ul>::add");
  EXPECT_EQ(common_name("text", "text[abi:cxx11]"), "text[abi:cxx11]");
  EXPECT_EQ(common_name("sort<vector<A> >", "sort<vector<A, allocator<A> > >"), "sort<...>");
  EXPECT_EQ(common_name("A<int>::operator<", "A<long>::operator<"), "A<...>::operator<");
  EXPECT_EQ(common_name("A<int>::operator<", "A<int>::operator<<"), "");
  EXPECT_EQ(common_name("<A as Draw>::run", "<B as Draw>::run"), "");
  EXPECT_EQ(changed_stacks({"app:f<int>", "app:f<long>"}, {"app:f<int>", "app:f<int>"}), 2U);
}

TEST(Matching, NoNameIsTooOddToCompare) {
  for (const char* name :
       {"{lambda(", "<lambda()", "f<(a)::", "(", "$_", ">f<", "f<0u, (x)", "{lambda at "}) {
    EXPECT_NE(common_name(name, name), "") << name;
  }
}

TEST(Matching, WhatIsDifferentStaysSo) {
  EXPECT_EQ(changed_stacks({"app:main.coldStart"}, {"app:main.coldCache"}), 2U);
  EXPECT_EQ(changed_stacks({"app:parse"}, {"app:print"}), 2U);
  EXPECT_EQ(changed_stacks({"libz.so:inflate"}, {"libssl.so:encrypt"}), 2U);
  EXPECT_EQ(changed_stacks({"a.so:init", "b.so:init"}, {"b.so:init", "b.so:init"}), 2U);
}

TEST(Matching, AFileIsComparedOnlyInTheDetailThatBothHave) {
  const test::CapturedLog log;
  const Profile full = profile_of("app", {"app:main app:work app:+step"});
  Profile no_dwarf = profile_of("app", {"app:main app:work"});
  no_dwarf.objects["app"] = names;
  EXPECT_EQ(changed_between(no_dwarf, full), 0U);
  Profile unnamed = profile_of("app", {"app:[app]"});
  unnamed.objects["app"] = nothing;
  EXPECT_EQ(changed_between(full, unnamed), 0U);
  EXPECT_EQ(log.messages("unequal-symbols").size(), 2U);
}

}  // namespace
}  // namespace pack::profile
