#include "build/demands.h"

#include "kernel/capabilities.h"

namespace pack {

void add_demands(Subject& subject, const Manifest& manifest, const Resolved& resolved) {
  subject.arch = manifest.arch;
  if (manifest.init) subject.init = manifest.init->text;
  if (manifest.with_perf_tools()) subject.perf = PerfExpectation::present;
  subject.required_capabilities = required_capabilities(manifest);
  subject.tool_files = resolved.tool_files;
  subject.limits = manifest.limits;
  subject.allowed_failures = allowed_failures(manifest);
}

Subject subject_for(const Manifest& manifest, const Resolved& resolved, Codec codec) {
  Subject subject;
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
         blame(name.origin, [&] { return expand_capability(name.text); })) {
      add_once(capabilities, capability);
    }
  }
  return capabilities;
}

Strings allowed_failures(const Manifest& manifest) {
  Strings ids;
  for (const Located& id : manifest.allowed_failures) {
    blame(id.origin, [&] { require_waivable(id.text); });
    add_once(ids, id.text);
  }
  return ids;
}

}  // namespace pack
