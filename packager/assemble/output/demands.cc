#include "assemble/output/demands.h"

#include "assemble/output/session.h"
#include "kconfig/capabilities.h"
#include "tools/perf.h"

namespace pack::assemble {

void add_demands(verify::Subject& subject, const Manifest& manifest, const Resolved& resolved) {
  subject.arch = manifest.arch;
  if (manifest.init) subject.init = manifest.init->text;
  if (manifest.with_perf_tools()) subject.perf = verify::PerfExpectation::present;
  subject.required_capabilities = required_capabilities(manifest);
  subject.tool_files = resolved.tool_files;
  subject.limits = manifest.limits;
  subject.allowed_failures = allowed_failures(manifest);
}

std::optional<Kernel> demand_manifest(verify::Subject& subject, const std::string& file,
                                      const Strings& features, const Definitions& definitions) {
  Manifest manifest = load_manifest(file, features, definitions);
  manifest.arch = subject.arch.value_or(manifest.arch);
  // The build's own perf stands in, so that none has to be found or built.
  const TempDir scratch;
  if (const auto perf = subject.tree->read(tools::kPerfPath);
      perf && manifest.with_perf_tools() && !tools::perf_defect(*perf, manifest.arch) &&
      !manifest.tools["perf"].source) {
    write_file(scratch / "perf", *perf);
    manifest.tools["perf"] = {Source::parse((scratch / "perf").native(), {}), {"the image"}};
  }
  Session session(manifest, {.locked = is_file(default_lock_file(manifest))});
  Resolved resolved = resolve(manifest, session.sources());

  verify::Expectation expectation{manifest.file, {}};
  for (const auto& [path, entry] : resolved.tree) expectation.entries[path] = {entry, ""};
  subject.expectations.push_back(std::move(expectation));
  add_demands(subject, manifest, resolved);
  return std::move(resolved.kernel);
}

verify::Subject subject_for(const Manifest& manifest, const Resolved& resolved, Codec codec) {
  verify::Subject subject;
  subject.tree = &resolved.tree;
  subject.codecs = {codec};
  subject.init_is_optional = !manifest.init;
  subject.kernel = resolved.kernel ? &*resolved.kernel : nullptr;
  subject.bundle = &resolved.bundle;
  add_demands(subject, manifest, resolved);
  return subject;
}

Strings required_capabilities(const Manifest& manifest) {
  Strings capabilities;
  if (!manifest.kernel) return capabilities;
  for (const Located& name : manifest.kernel->require) {
    for (const std::string& capability :
         blame(name.origin, [&] { return kconfig::expand_capability(name.text); })) {
      add_once(capabilities, capability);
    }
  }
  return capabilities;
}

Strings allowed_failures(const Manifest& manifest) {
  Strings ids;
  for (const Located& id : manifest.allowed_failures) {
    blame(id.origin, [&] { verify::require_waivable(id.text); });
    add_once(ids, id.text);
  }
  return ids;
}

}  // namespace pack::assemble
