#include "build/build.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "archive/extract.h"
#include "archive/writer.h"
#include "base/hash.h"
#include "base/log.h"
#include "build/depfile.h"
#include "build/output_directory.h"
#include "build/sbom.h"
#include "igvm/inputs.h"
#include "kernel/capabilities.h"

namespace pack {
namespace {

class Builder {
 public:
  Builder(const Manifest& manifest, const BuildOptions& options)
      : manifest_(manifest),
        options_(options),
        compression_(options.format == OutputFormat::dir
                         ? Compression{Codec::none}
                         : manifest.compression.with_level(has(manifest.features, "release"))),
        session_(manifest, options.fetch),
        inputs_(session_.context().inputs) {}

  BuildResult build() && {
    hide_own_outputs();
    describe_build();
    result_.resolved = resolve(manifest_, session_.sources());
    const std::optional<IgvmInputs> igvm = plan_igvm();
    if (options_.format == OutputFormat::cpio) {
      for (const auto& [path, entry] : tree()) require_fit_for_newc(path, entry);
    }
    if (options_.dry_run) {
      check(std::nullopt);
      return std::move(result_);
    }

    OutputDirectory output(options_.output);
    write_image(output.draft() / record_.image_file);
    check(options_.format == OutputFormat::dir ? std::nullopt : std::optional(record_.image_size));
    if (!result_.ok()) return std::move(result_);
    write_companions(output.draft(), igvm);
    write_records(output);
    inputs_.require_unchanged();
    if (!options_.depfile.empty()) {
      replace_file(options_.depfile,
                   make_depfile(options_.output / record_.image_file, inputs_.dependencies()));
    }
    save_lock();
    output.publish();
    return std::move(result_);
  }

 private:
  const Tree& tree() const { return result_.resolved.tree; }
  const Kernel* kernel() const {
    return result_.resolved.kernel ? &*result_.resolved.kernel : nullptr;
  }

  void hide_own_outputs() {
    SourceContext& context = session_.context();
    for (const fs::path& path : {options_.output, options_.depfile, context.lock.path()}) {
      if (path.empty()) continue;
      const fs::path canonical = (fs::weakly_canonical(fs::absolute(path)) / "").parent_path();
      context.own_outputs.push_back(canonical);
      context.own_outputs.push_back(draft_beside(canonical));
    }
  }

  void describe_build() {
    record_.name = manifest_.name;
    record_.arch = manifest_.arch;
    record_.features = manifest_.features;
    record_.compression = compression_.str();
    record_.init = manifest_.init ? manifest_.init->text : "/init";
    record_.required_capabilities = required_capabilities(manifest_);
    record_.limits = manifest_.limits;
    record_.allowed_failures = allowed_failures(manifest_);
    record_.format = Strings{"cpio", "tar", "dir"}.at(static_cast<size_t>(options_.format));
    record_.image_file =
        Strings{"initrd.cpio", "rootfs.tar", "rootfs"}.at(static_cast<size_t>(options_.format)) +
        extension(compression_.codec);
  }

  std::optional<IgvmInputs> plan_igvm() {
    if (options_.format != OutputFormat::cpio) return std::nullopt;
    const bool has_image = kernel() != nullptr && kernel()->image;
    IgvmRequest request{manifest_.arch,
                        std::nullopt,
                        "",
                        options_.output / record_.image_file,
                        has_image ? options_.output / kKernelName : "",
                        record_.init,
                        {},
                        manifest_.with_perf_tools()};
    if (manifest_.igvm.manifest) {
      const FoundFile file = session_.sources().file(*manifest_.igvm.manifest);
      request.manifest = file.entry.data;
      request.manifest_name = file.name;
    }
    for (const auto& resource : manifest_.igvm.resources) {
      blame(resource.second.origin,
            [&] { check_igvm_resource(resource.first, resource.second.text); });
      inputs_.read(resource.second.text);
      request.resources[resource.first] = resource.second.text;
    }
    return make_igvm_inputs(request);
  }

  void write_image(const fs::path& path) {
    if (options_.format == OutputFormat::dir) {
      const Strings skipped = extract_tree(tree(), path, time_);
      if (!skipped.empty())
        warn("only root can make these, so they are left out: {}\n  --format tar keeps them",
             join_some(skipped, 5));
      return;
    }
    const Fd file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
    const Sink sink = [&](std::string_view data) {
      write_all(file.get(), data, (options_.output / record_.image_file).native());
      record_.image_size += data.size();
    };
    (options_.format == OutputFormat::cpio ? write_initrd : write_tarball)(tree(), compression_,
                                                                           time_, sink);
    record_.contents.image_sha256 = sha256(read_file(path));
  }

  void check(std::optional<uint64_t> image_size) {
    Subject subject;
    subject.tree = &tree();
    subject.image_size = image_size;
    subject.codecs = {compression_.codec};
    subject.is_initrd = options_.format == OutputFormat::cpio;
    subject.arch = manifest_.arch;
    subject.init = record_.init;
    subject.init_is_optional = !manifest_.init;
    subject.perf = manifest_.with_perf_tools() ? PerfExpectation::present : PerfExpectation::either;
    subject.kernel = kernel();
    subject.required_capabilities = record_.required_capabilities;
    subject.bundle = &result_.resolved.bundle;
    subject.tool_files = result_.resolved.tool_files;
    subject.limits = manifest_.limits;
    subject.allowed_failures = record_.allowed_failures;
    result_.checks = run_checks(subject);
  }

  void write_companions(const fs::path& draft, const std::optional<IgvmInputs>& igvm) {
    if (const Kernel* known = kernel()) {
      record_.has_kernel = known->image.has_value();
      record_.has_kernel_config = known->config.has_value();
      if (known->image) write_file(draft / kKernelName, known->image->file);
      if (known->config) write_file(draft / kKernelConfigName, known->config->text());
    }
    result_.resolved.bundle.write(draft / kBundleName);
    if (igvm) {
      write_file(draft / "igvm/manifest.json", igvm->manifest);
      write_file(draft / "igvm/resources.json", igvm->resources);
    }
  }

  void write_records(const OutputDirectory& output) {
    Hashes hashes;
    for (const auto& [path, entry] : tree()) hashes.add(entry.data);
    for (const auto& [name, data] : inputs_.files()) hashes.add(data);
    hashes.compute();
    write_file(output.draft() / "sbom.spdx.json", make_sbom(record_, inputs_, hashes, time_));
    std::set<std::string> outputs = output.written();
    outputs.insert(kRecordName);
    write_file(
        output.draft() / kRecordName,
        record_to_json(record_, manifest_, result_.resolved, inputs_, hashes, outputs).dump());
  }

  void save_lock() {
    try {
      session_.context().lock.save();
    } catch (const Error& error) {
      // A manifest may lie in a read-only checkout, and nobody asked for a lock file there.
      if (!options_.fetch.lock_file.empty()) throw;
      warn("the lock file was not written: {}\n  --lock-file puts it elsewhere", error.what());
    }
  }

  const Manifest& manifest_;
  const BuildOptions& options_;
  Compression compression_;
  int64_t time_ = source_date_epoch();
  Session session_;
  Inputs& inputs_;
  BuildResult result_;
  BuildRecord& record_ = result_.record;
};

}  // namespace

bool BuildResult::ok() const {
  return std::ranges::find(checks, Status::fail, &CheckResult::status) == checks.end();
}

BuildResult build(const Manifest& manifest, const BuildOptions& options) {
  return Builder(manifest, options).build();
}

Strings required_capabilities(const Manifest& manifest) {
  Strings capabilities;
  if (!manifest.kernel) return capabilities;
  for (const Located& name : manifest.kernel->require) {
    for (const std::string& capability :
         blame(name.origin, [&] { return expand_capability(name.text); }))
      add_once(capabilities, capability);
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
