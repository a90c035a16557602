// Runs a .pte on raw input files through ExecuTorch's Module. It needs no Python.
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor_ptr.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "NeutronDriver.h"

namespace {

namespace et = executorch::runtime;
namespace fs = std::filesystem;
using executorch::extension::Module;
using executorch::extension::TensorPtr;

constexpr const char* kUsage = R"(usage: neutron_runner --model FILE --output FOLDER
                      (--inputs FILE[,FILE...] | --dataset FOLDER) [--method NAME]

Files hold a tensor's bare elements, in its dim order. Outputs are FOLDER/0000.bin, 0001.bin...
A dataset has one entry for each sample: a file, or a folder whose files in name order are the
inputs. Each sample's outputs go to a folder of the entry's name.
)";

using Options = std::map<std::string, std::string>;

Options parse_options(const std::vector<std::string>& words) {
  Options options = {{"--model", ""},
                     {"--output", ""},
                     {"--inputs", ""},
                     {"--dataset", ""},
                     {"--method", "forward"}};
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    const std::string name = words[i].substr(0, equals);
    if (options.count(name) == 0) throw std::runtime_error("unknown option " + name);
    if (equals == std::string::npos && ++i == words.size()) {
      throw std::runtime_error(name + " needs a value");
    }
    options[name] = equals == std::string::npos ? words[i] : words[i].substr(equals + 1);
  }
  if (options["--model"].empty() || options["--output"].empty() ||
      options["--inputs"].empty() == options["--dataset"].empty()) {
    throw std::runtime_error("give --model, --output, and one of --inputs and --dataset");
  }
  return options;
}

// ExecuTorch and the delegate have logged the cause by then.
void check(et::Error error, const std::string& action) {
  if (error != et::Error::Ok) {
    throw std::runtime_error("cannot " + action + ": " + et::to_string(error));
  }
}

// In name order, without hidden files such as .DS_Store.
std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().front() != '.') entries.push_back(entry.path());
  }
  if (entries.empty()) throw std::runtime_error(folder.string() + " is empty");
  std::sort(entries.begin(), entries.end());
  return entries;
}

TensorPtr read_tensor(const fs::path& path, const et::TensorInfo& info) {
  if (fs::file_size(path) != info.nbytes()) {
    throw std::runtime_error(path.string() + " has " + std::to_string(fs::file_size(path)) +
                             " bytes, but its input takes " + std::to_string(info.nbytes()));
  }
  std::vector<uint8_t> bytes(info.nbytes());
  std::ifstream file(path, std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(bytes.data()), bytes.size())) {
    throw std::runtime_error("cannot read " + path.string());
  }
  return executorch::extension::make_tensor_ptr(
      {info.sizes().begin(), info.sizes().end()}, std::move(bytes),
      {info.dim_order().begin(), info.dim_order().end()}, {}, info.scalar_type());
}

// The file appears whole or not at all.
void write_tensor(const fs::path& path, const executorch::aten::Tensor& tensor) {
  const fs::path partial = path.string() + ".partial";
  std::ofstream file(partial, std::ios::binary);
  file.write(tensor.const_data_ptr<char>(), tensor.nbytes());
  file.close();
  if (!file) {
    fs::remove(partial);
    throw std::runtime_error("cannot write " + path.string());
  }
  fs::rename(partial, path);
}

void run_sample(Module& module, const std::string& method, const std::vector<fs::path>& files,
                const fs::path& output_folder) {
  const auto meta = module.method_meta(method);
  check(meta.error(), "describe the method");
  if (files.size() != meta->num_inputs()) {
    throw std::runtime_error("the model takes " + std::to_string(meta->num_inputs()) +
                             " input files, not " + std::to_string(files.size()));
  }
  std::vector<TensorPtr> tensors;
  std::vector<et::EValue> inputs;
  for (size_t i = 0; i < files.size(); ++i) {
    const auto info = meta->input_tensor_meta(i);
    check(info.error(), "take input " + std::to_string(i) + " as a tensor");
    inputs.emplace_back(tensors.emplace_back(read_tensor(files[i], *info)));
  }

  const auto outputs = module.execute(method, inputs);
  check(outputs.error(), "run the model");
  fs::create_directories(output_folder);
  for (size_t i = 0; i < outputs->size(); ++i) {
    if (!outputs->at(i).isTensor()) continue;
    char name[32];
    std::snprintf(name, sizeof name, "%04zu.bin", i);
    write_tensor(output_folder / name, outputs->at(i).toTensor());
  }
}

void run(const Options& options) {
  const std::string& method = options.at("--method");
  const fs::path output_folder = options.at("--output");
  Module module(options.at("--model"));
  check(module.load(et::Program::Verification::InternalConsistency),
        "read " + options.at("--model"));
  check(module.load_method(method), "load the method " + method);

  if (options.at("--dataset").empty()) {
    std::vector<fs::path> files;
    std::istringstream names(options.at("--inputs"));
    for (std::string name; std::getline(names, name, ',');) files.emplace_back(name);
    return run_sample(module, method, files, output_folder);
  }
  for (const fs::path& sample : list_folder(options.at("--dataset"))) {
    const auto files = fs::is_directory(sample) ? list_folder(sample) : std::vector{sample};
    run_sample(module, method, files, output_folder / sample.filename());
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.empty() || words[0] == "--help") {
    std::fputs(kUsage, words.empty() ? stderr : stdout);
    return words.empty() ? 2 : 0;
  }

  // The application starts the driver before any method is loaded, and stops it after the last.
  if (neutronInit() != ENONE) {
    std::fputs("neutron_runner: the Neutron driver did not start\n", stderr);
    return 1;
  }
  int status = 0;
  try {
    run(parse_options(words));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "neutron_runner: %s\n", error.what());
    status = 2;
  }
  neutronDeinit();
  return status;
}
