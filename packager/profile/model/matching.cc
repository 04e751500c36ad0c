#include "profile/model/matching.h"

#include <regex>
#include <set>
#include <unordered_map>

#include "base/log.h"
#include "base/text.h"
#include "profile/model/filter.h"
#include "profile/model/names.h"

namespace pack::profile {
namespace {

using Knowledge = Profile::Knowledge;
using Renames = std::map<std::string, std::string>;
using NameSet = std::set<std::string>;

// Every program has the first two, so they say nothing of which one it is.
bool is_telling(const Profile::Function& function) {
  return function.name != "main" && function.name != "_start" && !function.name.starts_with('[');
}

// What stays of a file's name from one version to the next: libc-2.31.so and libc.so.6 are alike.
std::string without_version(const std::string& object) {
  static const std::regex version(R"([-._]v?\d+| \(deleted\))");
  return std::regex_replace(object, version, "");
}

// Which copies of a function the compiler makes, and the line of a lambda, change with any edit. A
// stripped Go program does not know the types of a generic function.
std::string lasting_name(std::string name) {
  name = with_plain_lambdas(without_clone_marks(name));
  const size_t types = name.find("[go.shape.");
  if (types != std::string::npos) name.replace(types + 1, name.rfind(']') - types - 1, "...");
  return name;
}

bool has_thread_called(const Profile& profile, const std::string& object) {
  return std::ranges::find(profile.threads, object.substr(0, kThreadNameLength),
                           &Profile::Thread::name) != profile.threads.end();
}

// Pairs the files that only one of the two has.
class ObjectMatcher {
 public:
  ObjectMatcher(const Profile& later, const Profile& earlier)
      : later_(later),
        earlier_(earlier),
        new_(only_in(later, earlier)),
        gone_(only_in(earlier, later)) {
    pair_versions();
    pair_by_functions();
    pair_programs();
  }

  const Renames& renames() const { return renames_; }
  bool is_unpaired(const std::string& object) const {
    return new_.contains(object) || gone_.contains(object);
  }

 private:
  // The kernel and its modules keep their names.
  static NameSet only_in(const Profile& one, const Profile& other) {
    NameSet objects;
    for (const auto& [object, knowledge] : one.objects) {
      if (!other.objects.contains(object) && !object.starts_with('[')) objects.insert(object);
    }
    return objects;
  }

  void pair(const std::string& old_name, const std::string& new_name) {
    if (!gone_.contains(old_name) || !new_.contains(new_name)) return;
    renames_[old_name] = new_name;
    gone_.erase(old_name);
    new_.erase(new_name);
  }

  void pair_versions() {
    std::map<std::string, std::pair<Strings, Strings>> alike;
    for (const std::string& object : gone_) alike[without_version(object)].first.push_back(object);
    for (const std::string& object : new_) alike[without_version(object)].second.push_back(object);
    for (const auto& [letters, both] : alike) {
      if (both.first.size() == 1 && both.second.size() == 1) pair(both.first[0], both.second[0]);
    }
  }

  // At least half of the functions of the one that has fewer must be in both.
  void pair_by_functions() {
    std::map<std::string, size_t> sizes;
    std::unordered_multimap<std::string_view, std::string> holders;
    for (const Profile::Function& function : later_.functions) {
      if (!new_.contains(function.object) || !is_telling(function)) continue;
      holders.emplace(function.name, function.object);
      ++sizes[function.object];
    }
    std::map<std::pair<std::string, std::string>, size_t> shared;
    for (const Profile::Function& function : earlier_.functions) {
      if (!gone_.contains(function.object) || !is_telling(function)) continue;
      ++sizes[function.object];
      const auto [first, last] = holders.equal_range(function.name);
      for (auto it = first; it != last; ++it) ++shared[{function.object, it->second}];
    }
    std::multimap<size_t, std::pair<std::string, std::string>, std::greater<>> best_first;
    for (const auto& [both, count] : shared) {
      if (2 * count >= std::min(sizes[both.first], sizes[both.second]))
        best_first.emplace(count, both);
    }
    for (const auto& [count, both] : best_first) pair(both.first, both.second);
  }

  // Whoever compares a run of one program with a run of another means these two.
  void pair_programs() {
    const auto programs = [](const NameSet& objects, const Profile& profile) {
      Strings found(objects.begin(), objects.end());
      std::erase_if(found, [&](const auto& object) { return !has_thread_called(profile, object); });
      return found;
    };
    const Strings gone = programs(gone_, earlier_);
    const Strings added = programs(new_, later_);
    if (gone.size() == 1 && added.size() == 1) pair(gone[0], added[0]);
  }

  const Profile& later_;
  const Profile& earlier_;
  NameSet new_;
  NameSet gone_;
  Renames renames_;
};

void rename_objects(const Renames& renames, const Profile& later, Profile& earlier) {
  for (Profile::Function& function : earlier.functions) {
    const auto renamed = renames.find(function.object);
    if (renamed == renames.end()) continue;
    if (function.name == name_of_unnamed(function.object))
      function.name = name_of_unnamed(renamed->second);
    function.object = renamed->second;
  }
  for (const auto& [old_name, new_name] : renames) {
    earlier.objects[new_name] = earlier.objects[old_name];
    earlier.objects.erase(old_name);
    if (has_thread_called(later, old_name) || !has_thread_called(later, new_name)) continue;
    for (Profile::Thread& thread : earlier.threads) {
      if (thread.name == old_name.substr(0, kThreadNameLength)) {
        thread.name = new_name.substr(0, kThreadNameLength);
      }
    }
  }
}

// A function may have moved into a library.
void rename_functions(const ObjectMatcher& objects, const Profile& later, Profile& earlier) {
  using Key = std::pair<std::string, std::string>;
  const auto keys_of = [](const Profile& profile) {
    std::set<Key> keys;
    for (const Profile::Function& one : profile.functions) keys.emplace(one.name, one.object);
    return keys;
  };
  const std::set<Key> old_keys = keys_of(earlier);
  const std::set<Key> new_keys = keys_of(later);
  std::map<std::string_view, std::vector<const Profile::Function*>> newcomers;
  for (const Profile::Function& function : later.functions) {
    if (is_telling(function) && !old_keys.contains({function.name, function.object})) {
      newcomers[function.name].push_back(&function);
    }
  }
  for (Profile::Function& function : earlier.functions) {
    const auto found = newcomers.find(function.name);
    if (found == newcomers.end() || new_keys.contains({function.name, function.object})) continue;
    const std::vector<const Profile::Function*>& twins = found->second;
    const bool has_moved =
        std::ranges::count(twins, twins[0]->object, &Profile::Function::object) ==
            std::ssize(twins) &&
        twins[0]->kind == function.kind &&
        !(objects.is_unpaired(function.object) && objects.is_unpaired(twins[0]->object));
    if (has_moved) function = *twins[0];
  }
}

// A C++ function is spelt one way by its symbol, and another by DWARF where it is inlined.
void join_spellings(Profile& later, Profile& earlier) {
  std::map<std::string, std::string> spellings;
  for (Profile* profile : {&later, &earlier}) {
    for (Profile::Function& function : profile->functions) {
      function.name =
          spellings.try_emplace(spelling_key(function.name), function.name).first->second;
    }
  }
}

// Where a template has instances that only the one has, and others that only the other has, its
// arguments have changed or are spelt too differently. Those instances are compared as one.
void join_instances(Profile& later, Profile& earlier) {
  using Key = std::pair<std::string, std::string>;
  constexpr unsigned kInBoth = 3;
  std::map<Key, unsigned> sides;
  for (const Profile::Function& one : later.functions) sides[{one.name, one.object}] |= 1;
  for (const Profile::Function& one : earlier.functions) sides[{one.name, one.object}] |= 2;
  struct Template {
    std::string name;
    unsigned sides = 0;
    std::vector<Profile::Function*> instances;
  };
  std::map<Key, Template> templates;
  for (Profile* profile : {&later, &earlier}) {
    for (Profile::Function& function : profile->functions) {
      const unsigned side = sides[{function.name, function.object}];
      if (side == kInBoth) continue;
      const std::string name = without_arguments(function.name, "<...>");
      Template& found = templates[{spelling_key(name), function.object}];
      if (found.name.empty()) found.name = name;
      found.sides |= side;
      found.instances.push_back(&function);
    }
  }
  for (const auto& [key, found] : templates) {
    if (found.sides != kInBoth) continue;
    for (Profile::Function* instance : found.instances) instance->name = found.name;
  }
}

void limit_detail(const std::map<std::string, Knowledge>& limits, Profile& profile) {
  const auto limit_of = [&](uint32_t frame) {
    const auto limit = limits.find(profile.functions[profile.frames[frame].function].object);
    return limit != limits.end() ? limit->second : Knowledge::inlined_functions;
  };
  const auto is_same_file = [&](uint32_t a, uint32_t b) {
    return limit_of(a) < Knowledge::names && profile.functions[profile.frames[a].function] ==
                                                 profile.functions[profile.frames[b].function];
  };
  for (uint32_t frame = 0; frame < profile.frames.size(); ++frame) {
    Profile::Function& function = profile.functions[profile.frames[frame].function];
    if (limit_of(frame) < Knowledge::names) function.name = name_of_unnamed(function.object);
  }
  for (Profile::Stack& stack : profile.stacks) {
    std::erase_if(stack, [&](uint32_t frame) {
      return profile.frames[frame].is_inlined && limit_of(frame) < Knowledge::inlined_functions;
    });
    stack.erase(std::ranges::unique(stack, is_same_file).begin(), stack.end());
  }
}

}  // namespace

void match_builds(Profile& later, Profile& earlier) {
  for (Profile* profile : {&later, &earlier}) {
    for (Profile::Function& function : profile->functions)
      function.name = lasting_name(function.name);
  }
  join_spellings(later, earlier);
  const ObjectMatcher objects(later, earlier);
  rename_objects(objects.renames(), later, earlier);

  std::map<std::string, Knowledge> limits;
  for (const auto& [object, known] : later.objects) {
    const auto before = earlier.objects.find(object);
    if (before == earlier.objects.end() || before->second == known) continue;
    const Knowledge least = limits[object] = std::min(known, before->second);
    note("unequal-symbols", "{} has {} for {}, so {}", known == least ? later.name : earlier.name,
         least == Knowledge::names ? "no DWARF" : "too few names", object,
         least == Knowledge::names ? "its inlined functions are left out of both"
                                   : "that is compared as a whole");
  }
  if (!limits.empty()) {
    limit_detail(limits, later);
    limit_detail(limits, earlier);
  }
  rename_functions(objects, later, earlier);
  join_instances(later, earlier);
}

}  // namespace pack::profile
