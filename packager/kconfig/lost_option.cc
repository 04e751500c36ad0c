#include "kconfig/lost_option.h"

#include <algorithm>
#include <set>

namespace pack::kconfig {
namespace {

using Clause = KconfigFiles::Clause;
using Definition = KconfigFiles::Definition;

class Explainer {
 public:
  Explainer(const KconfigFiles& files, const KernelConfig& result)
      : files_(files), result_(result) {}

  Strings explain(const std::string& option, const std::string& wanted) && {
    const auto found = files_.definitions.find(option);
    if (found == files_.definitions.end()) {
      Strings known;
      for (const auto& definition : files_.definitions) known.push_back(definition.first);
      const std::optional<std::string> near = nearest(option, known);
      return {"this kernel has no such option for this architecture" +
              (near ? "; did you mean CONFIG_" + *near + "?" : "")};
    }
    const Definition& definition = main_definition(found->second);
    if (wanted != "n") blame_dependencies(option, wanted == "y" && !definition.is_bool);
    if (lines_.empty() && wanted != "y") blame_selections(option);
    if (lines_.empty()) blame_prompt(option, definition);
    if (lines_.empty()) blame_choice(option, definition);
    if (lines_.empty()) {
      lines_.push_back(fmt::format("{} is not a value that it takes here ({})", wanted,
                                   definition.origin.str()));
    }
    return std::move(lines_);
  }

 private:
  static const Definition& main_definition(const std::vector<Definition>& definitions) {
    const auto prompted = std::ranges::find(definitions, true, &Definition::has_prompt);
    return prompted != definitions.end() ? *prompted : definitions[0];
  }

  std::vector<Clause> unmet(const std::vector<Clause>& clauses, bool must_be_built_in) const {
    std::map<Support, std::vector<Clause>> by_value;
    for (const Clause& clause : clauses) {
      for (const KconfigExpression& part : clause.expression.conjuncts()) {
        by_value[part.evaluate(result_)].push_back({part, clause.origin});
      }
    }
    by_value.erase(Support::yes);
    if (!must_be_built_in) by_value.erase(Support::module);
    return by_value.empty() ? std::vector<Clause>() : by_value.begin()->second;
  }

  std::string describe(const Clause& clause) const {
    Strings states;
    for (const std::string& option : clause.expression.options()) {
      const std::string value = result_.value(option);
      states.push_back("CONFIG_" + option + (value.empty() ? " is off" : " is " + value));
    }
    if (states.empty()) states.emplace_back("the toolchain does not meet that");
    return fmt::format("{} ({}), but {}", clause.expression.str(), clause.origin.str(),
                       join(states, " and "));
  }

  // Goes on to the root of the trouble, where a dependency is itself out of reach.
  void blame_dependencies(const std::string& option, bool must_be_built_in) {
    const auto found = files_.definitions.find(option);
    if (found == files_.definitions.end() || !visited_.insert(option).second) return;
    for (const Clause& clause : unmet(main_definition(found->second).depends, must_be_built_in)) {
      lines_.push_back(fmt::format("{} depends on {}", option, describe(clause)));
      const Strings named = clause.expression.options();
      if (named == Strings{clause.expression.str()}) blame_dependencies(named[0], false);
    }
  }

  void blame_selections(const std::string& option) {
    for (const auto& [selected, by, condition] : files_.selections) {
      if (selected != option || result_.support(by) < Support::module ||
          condition.expression.evaluate(result_) == Support::no) {
        continue;
      }
      lines_.push_back(fmt::format("CONFIG_{} selects it ({})", by, condition.origin.str()));
    }
  }

  void blame_prompt(const std::string& option, const Definition& definition) {
    if (definition.has_prompt) {
      for (const Clause& clause : unmet(definition.prompt_needs, false)) {
        lines_.push_back("it can be changed only with " + describe(clause));
      }
      return;
    }
    Strings selectors;
    for (const auto& [selected, by, condition] : files_.selections) {
      if (selected == option) add_once(selectors, by);
    }
    lines_.push_back(
        fmt::format("it has no prompt ({}), so no config can set it{}", definition.origin.str(),
                    selectors.empty() ? "" : "; it is selected by " + join_some(selectors, 6)));
  }

  void blame_choice(const std::string& option, const Definition& definition) {
    for (const auto& [other, definitions] : files_.definitions) {
      if (definition.choice != 0 && definitions[0].choice == definition.choice && other != option &&
          result_.support(other) == Support::yes) {
        lines_.push_back(fmt::format("it is one of a choice, and CONFIG_{} is chosen", other));
      }
    }
  }

  const KconfigFiles& files_;
  const KernelConfig& result_;
  std::set<std::string> visited_;
  Strings lines_;
};

}  // namespace

Strings explain_lost_option(const KconfigFiles& files, const KernelConfig& result,
                            const std::string& option, const std::string& wanted) {
  return Explainer(files, result).explain(option, wanted);
}

}  // namespace pack::kconfig
