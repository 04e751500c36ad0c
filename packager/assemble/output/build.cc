#include "assemble/output/build.h"

#include <algorithm>

#include "assemble/output/demands.h"
#include "assemble/output/depfile.h"
#include "assemble/output/sbom.h"
#include "assemble/output/spare_modules.h"
#include "base/cache_space.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/output.h"
#include "base/parallel.h"
#include "formats/archive/writer.h"
#include "symbols/bundle/replaced.h"

namespace pack::assemble {
namespace {

class Builder {
 public:
  Builder(const Manifest& manifest, const BuildOptions& options)
      : manifest_(manifest),
        options_(options),
        writer_(options.format, manifest.compression.with_level(has(manifest.features, "release")),
                options.original),
        session_(manifest, options.fetch),
        inputs_(session_.context().inputs) {}

  BuildResult build() && {
    if (options_.format != OutputFormat::cpio && options_.igvm.run_igvmfilegen) {
      fail("usage", "--igvm needs an initrd, not --format {}", format_name());
    }
    hide_own_outputs();
    describe_build();
    open_cache();
    if (options_.original != nullptr) name_original(options_.original->image);
    result_.resolved = resolve(manifest_, session_.sources(), options_.original);
    if (options_.format == OutputFormat::cpio) prepare_initrd();
    if (options_.dry_run) {
      // What does not fit even without the image is known already.
      if (igvm_ && manifest_.igvm.memory == IgvmMemory::fixed) igvm_->fit_memory(0);
      check(std::nullopt);
      return std::move(result_);
    }

    Output(options_.output, input_paths())
        .write({.marker = verify::kRecordName,
                .own_paths = [&] { return previous_outputs(options_.output); },
                .fill = std::bind_front(&Builder::write_outputs, this),
                .exact_folder = options_.format == OutputFormat::dir ? record_.image_file : "",
                .claims_its_names = has_lost_its_record(options_.output)});
    return std::move(result_);
  }

 private:
  const Tree& tree() const { return result_.resolved.tree; }

  const std::string& format_name() const {
    return kFormatNames.at(static_cast<size_t>(options_.format));
  }

  std::vector<fs::path> input_paths() const {
    std::vector<fs::path> paths = inputs_.paths();
    if (options_.original != nullptr)
      std::ranges::move(options_.original->inputs.paths(), back_inserter(paths));
    return paths;
  }

  void name_original(const verify::OpenedImage& image) {
    if (!image.stored.empty()) inputs_.add_shipped(inputs_.name_of(image.file), image.stored);
    for (const fs::path& path : options_.original->inputs.paths()) inputs_.depend_on(path);
    for (const auto& [path, entry] : options_.original->contents.tree) {
      if (entry.is_dir() && image.kind == ImageKind::directory)
        inputs_.depend_on(image.folder / path.relative());
    }
    if (!image.folder.empty()) inputs_.depend_on(image.folder);
  }

  void prepare_initrd() {
    // Whoever has a finished image has a way to make its IGVM file too.
    const IgvmOptions& igvm = options_.igvm;
    if (options_.original == nullptr || igvm.run_igvmfilegen || !igvm.override_manifest.empty()) {
      igvm_ = IgvmOutput::prepare(manifest_, igvm, result_.resolved, session_.sources());
    }
    for (const auto& [path, entry] : tree()) require_fit_for_newc(path, entry);
  }

  void hide_own_outputs() {
    fetch::SourceContext& context = session_.context();
    for (const fs::path& path :
         {options_.output, fs::path(options_.depfile), context.lock.path()}) {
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
    record_.compression = writer_.compression_name();
    const bool is_root = options_.format != OutputFormat::cpio;
    record_.init = is_root && !manifest_.init ? verify::kRootInit : manifest_.init_path();
    record_.required_capabilities = required_capabilities(manifest_);
    record_.limits = manifest_.limits;
    record_.allowed_failures = allowed_failures(manifest_);
    record_.boot = manifest_.boot.with_paths([&](const fs::path& path) {
      return fs::relative(fs::absolute(path), fs::absolute(options_.output));
    });
    record_.format = format_name();
    if (options_.original != nullptr && options_.original->keeps_disk) {
      record_.partition = options_.original->image.partition.number;
    }
    record_.image_file = writer_.file_name();
  }

  void open_cache() {
    if (options_.fetch.no_cache) return;
    // A mistyped cap is reported now, and not once the work is done.
    cache_cap();
    pieces_.emplace(Cache::default_root());
  }

  // Returns whether the checks passed.
  bool write_outputs(const fs::path& draft, const Output::AddFolder& add_folder) {
    std::set<std::string> outputs;
    Bytes bundle_list;
    // Each of the two fills the gaps where the other has work for only one core.
    parallel_for(2, [&](size_t i) {
      if (i == 0) return write_and_check_image(draft / record_.image_file);
      const FileList files = result_.resolved.bundle.files();
      bundle_list = files[0].data;
      outputs = add_folder(verify::kBundleName, files);
    });
    if (result_.ok()) {
      write_companions(draft);
      write_records(draft, std::move(outputs));
    }
    inputs_.require_unchanged();
    if (options_.original != nullptr) options_.original->inputs.require_unchanged();
    if (pieces_) pieces_->commit();
    if (!result_.ok()) return false;
    if (!options_.depfile.empty()) write_depfile();
    save_lock();
    if (!options_.fetch.no_cache) {
      symbols::keep_replaced(options_.output / verify::kBundleName, result_.resolved.bundle,
                             bundle_list, session_.context().cache);
    }
    return true;
  }

  void write_and_check_image(const fs::path& path) {
    // The piece cache and the records then find each hash with its bytes.
    std::vector<Bytes> files;
    for (const auto& [name, entry] : tree()) files.push_back(entry.data);
    for (const auto& [name, data] : inputs_.files()) files.push_back(data);
    parallel_for(files.size(), [&](size_t i) { sha256(files[i]); });
    const auto [size, hash] = writer_.write(
        tree(), time_, path, options_.output / record_.image_file, pieces_ ? &*pieces_ : nullptr);
    record_.image_size = size;
    record_.image_sha256 = hash;
    if (igvm_) igvm_->fit_memory(record_.image_size);
    check(options_.format == OutputFormat::dir ? std::nullopt : std::optional(record_.image_size));
  }

  void check(std::optional<uint64_t> image_size) {
    verify::Subject subject = subject_for(manifest_, result_.resolved, Codec::none);
    writer_.describe(subject);
    subject.image_size = image_size;
    subject.init = record_.init;
    if (options_.original != nullptr) {
      subject.is_quiet_about_originals = true;
      subject.command_line = options_.original->image.command_line;
    }
    if (options_.without_perf) subject.perf = verify::PerfExpectation::absent;
    if (igvm_) subject.igvm_guests = igvm_->guests();
    result_.checks = verify::run_checks(subject);
  }

  void write_companions(const fs::path& draft) {
    if (const std::optional<Kernel>& known = result_.resolved.kernel) {
      // One that lay in an IGVM file is no file that could be booted by itself.
      record_.has_kernel = known->image && !known->image->file.empty();
      record_.has_kernel_config = known->config.has_value();
      if (record_.has_kernel) write_file(draft / verify::kKernelName, known->image->file);
      if (known->config) write_file(draft / verify::kKernelConfigName, known->config->text());
      if (options_.format != OutputFormat::cpio) {
        write_spare_modules(*known, options_.format == OutputFormat::squashfs,
                            draft / verify::kModulesName);
      }
    }
    if (options_.original != nullptr && !options_.original->image.command_line.empty()) {
      write_file(draft / verify::kCommandLineName, options_.original->image.command_line + "\n");
    }

    if (igvm_) igvm_->write(draft, options_.output, record_.image_file);
  }

  void write_records(const fs::path& draft, std::set<std::string> outputs) const {
    outputs.insert({verify::kRecordName, kSbomName});
    for (const std::string& top : list_directory(draft)) {
      if (!outputs.contains(top))
        std::ranges::move(paths_at(draft, top), inserter(outputs, outputs.end()));
    }
    const Strings listed(outputs.begin(), outputs.end());
    parallel_for(2, [&](size_t i) {
      if (i == 0)
        return write_file(draft / kSbomName, make_sbom(record_, result_.resolved, inputs_, time_));
      write_file(draft / verify::kRecordName,
                 record_text(record_, manifest_, result_.resolved, inputs_, listed));
    });
  }

  void write_depfile() {
    const std::string target = options_.depfile_target.empty()
                                   ? (options_.output / record_.image_file).native()
                                   : options_.depfile_target;
    const auto is_rule = [](const Bytes& old) { return old.view().ends_with(":\n"); };
    Output(options_.depfile, input_paths())
        .only_over("depfile", is_rule)
        .write(make_depfile(target, inputs_.dependencies(session_.context().own_outputs)));
  }

  void save_lock() {
    try {
      session_.context().lock.save(options_.output);
    } catch (const Error& error) {
      // A manifest may lie in a read-only checkout, and nobody asked for a lock file there.
      if (!options_.fetch.lock_file.empty()) throw;
      warn("lock-not-written", "the lock file was not written: {}\n  --lock-file puts it elsewhere",
           error.what());
    }
  }

  const Manifest& manifest_;
  const BuildOptions& options_;
  ImageWriter writer_;
  int64_t time_ = source_date_epoch();
  Session session_;
  fetch::Inputs& inputs_;
  std::optional<IgvmOutput> igvm_;
  std::optional<PieceCache> pieces_;
  BuildResult result_;
  verify::BuildRecord& record_ = result_.record;
};

}  // namespace

BuildResult build(const Manifest& manifest, const BuildOptions& options) {
  return Builder(manifest, options).build();
}

}  // namespace pack::assemble
