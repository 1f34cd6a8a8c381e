// Loads published ResNet-18 weights, and compares the logits and the gradient of the images with
// those that resnet18_reference.py got from PyTorch.

#include <fmt/format.h>
#include <lacuna/lacuna.h>

#include <CLI/CLI.hpp>
#include <string>

namespace {

namespace nn = lacuna::nn;
using lacuna::MemoryFormat;
using lacuna::Tensor;

nn::Conv2d convolution(int64_t in, int64_t out, int64_t size, int64_t stride) {
  return nn::Conv2d(nn::Conv2dOptions(in, out, size).stride(stride).padding(size / 2).bias(false));
}

// Members are registered under the names that the published file uses.
struct BlockImpl : nn::Module {
  BlockImpl(int64_t in, int64_t out, int64_t stride)
      : conv1(register_module("conv1", convolution(in, out, 3, stride))),
        bn1(register_module("bn1", nn::BatchNorm2d(out))),
        conv2(register_module("conv2", convolution(out, out, 3, 1))),
        bn2(register_module("bn2", nn::BatchNorm2d(out))),
        shortcut(register_module("downsample", nn::Sequential())) {
    if (in == out && stride == 1) return;
    shortcut->push_back(convolution(in, out, 1, stride));
    shortcut->push_back(nn::BatchNorm2d(out));
  }

  Tensor forward(const Tensor& x) const {
    return (bn2(conv2(bn1(conv1(x)).relu())) + shortcut(x)).relu();
  }

  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Conv2d conv2;
  nn::BatchNorm2d bn2;
  nn::Sequential shortcut;
};
LACUNA_MODULE(Block);

nn::Sequential stage(int64_t in, int64_t out, int64_t stride) {
  return nn::Sequential(Block(in, out, stride), Block(out, out, 1));
}

nn::Sequential resnet18() {
  return nn::Sequential({{"conv1", convolution(3, 64, 7, 2)},
                         {"bn1", nn::BatchNorm2d(64)},
                         {"act1", nn::ReLU()},
                         {"maxpool", nn::MaxPool2d(nn::MaxPool2dOptions(3).stride(2).padding(1))},
                         {"layer1", stage(64, 64, 1)},
                         {"layer2", stage(64, 128, 2)},
                         {"layer3", stage(128, 256, 2)},
                         {"layer4", stage(256, 512, 2)},
                         {"global_pool", nn::AdaptiveAvgPool2d(1)},
                         {"flatten", nn::Flatten()},
                         {"fc", nn::Linear(512, 1000)}});
}

/// The largest difference, relative to the largest expected magnitude.
double relative_error(const Tensor& actual, const Tensor& expected) {
  return ((actual.cpu() - expected).abs().max() / expected.abs().max()).item<double>();
}

bool matches(const std::string& weights, const std::string& reference, lacuna::Device device) {
  constexpr double kTolerance = 1e-4;
  nn::Sequential model = resnet18();
  lacuna::load(model, weights);
  const lacuna::io::NamedTensors expected = lacuna::io::load_safetensors(reference).tensors;
  model->to(device, expected["images"].scalar_type());
  model->eval();

  bool all_close = true;
  for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
    // Each layer keeps the memory format of its input.
    const Tensor images = expected["images"].to(device).clone(format).requires_grad_();
    const Tensor logits = model(images);
    const Tensor loss = nn::functional::cross_entropy(logits, expected["labels"].to(device));
    const Tensor gradient = lacuna::autograd::grad({loss}, {images})[0];

    const double logit_error = relative_error(logits, expected["logits"]);
    const double gradient_error = relative_error(gradient, expected["gradient"]);
    fmt::print("{:<13}  logits {:.1e}  input gradient {:.1e}\n",
               format == MemoryFormat::Contiguous ? "contiguous" : "channels-last", logit_error,
               gradient_error);
    all_close = all_close && logit_error <= kTolerance && gradient_error <= kTolerance;
  }
  fmt::print("{} PyTorch to {:.0e}\n", all_close ? "Matches" : "Does not match", kTolerance);
  if (!all_close && expected["images"].dtype() == lacuna::kFloat32) {
    fmt::print(
        "In float32, rounding can flip a ReLU or a maximum, and so move the gradient. A reference "
        "made with --dtype float64 tells that from a fault.\n");
  }
  return all_close;
}

}  // namespace

int main(int argc, char** argv) {
  std::string weights;
  std::string reference;
  std::string device = "cpu";
  CLI::App app("Runs a pretrained ResNet-18, and compares it with PyTorch.");
  app.add_option("weights", weights, "model.safetensors of timm/resnet18.a1_in1k")->required();
  app.add_option("reference", reference, "What resnet18_reference.py wrote")->required();
  app.add_option("--device", device, "cpu, cuda or cuda:N")->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  try {
    return matches(weights, reference, lacuna::Device(device)) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
