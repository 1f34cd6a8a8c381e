// Convolutions, pooling, normalisation and attention, alone and in a training step.

#include "workload.h"

namespace bench {
namespace {

namespace nn = lib::nn;
using lib::MemoryFormat;

template <class Layer>
Step through(Layer layer, const Tensor& input) {
  layer->to(device());
  std::vector<Tensor> inputs = layer->parameters();
  inputs.push_back(input);
  return with_backward([layer = std::move(layer), input]() mutable { return layer(input); },
                       inputs);
}

template <class Layer, class Options>
void add_in_both_formats(const std::string& name, const Options& options) {
  for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
    add(name + (format == MemoryFormat::ChannelsLast ? " channels-last" : "") + " fwd+bwd", [=] {
      return through(Layer(options), randn({16, 64, 56, 56}).contiguous(format));
    });
  }
}

Step convnet_step() {
  nn::Sequential model(nn::Conv2d(nn::Conv2dOptions(3, 32, 3).padding(1)), nn::BatchNorm2d(32),
                       nn::ReLU(), nn::MaxPool2d(2),
                       nn::Conv2d(nn::Conv2dOptions(32, 64, 3).padding(1)), nn::ReLU(),
                       nn::MaxPool2d(2), nn::Flatten(), nn::Linear(64 * 8 * 8, 10));
  model->to(device());
  const Tensor images = randn({64, 3, 32, 32}).contiguous(MemoryFormat::ChannelsLast);
  return training_step([=]() mutable { return model->forward(images); }, model->parameters());
}

Step causal_attention(lib::ScalarType dtype) {
  const auto draw = [dtype] { return randn({1, 8, 2048, 64}).to(dtype); };
  const std::vector<Tensor> x = {draw(), draw(), draw()};
  return with_backward(
      [x] { return lib::scaled_dot_product_attention(x[0], x[1], x[2], std::nullopt, 0, true); },
      x);
}

}  // namespace

void add_layer_workloads() {
  add_in_both_formats<nn::Conv2d>("conv2d", nn::Conv2dOptions(64, 64, 3).padding(1));
  add_in_both_formats<nn::MaxPool2d>("max_pool2d", nn::MaxPool2dOptions(3).stride(2).padding(1));
  add_in_both_formats<nn::AvgPool2d>("avg_pool2d", nn::AvgPool2dOptions(2));
  add_in_both_formats<nn::BatchNorm2d>("batch_norm", nn::BatchNorm2dOptions(64));
  add("layer_norm fwd+bwd", [] {
    return through(nn::LayerNorm(nn::LayerNormOptions({768})), randn({4096, 768}));
  });
  add("causal attention fwd+bwd", [] { return causal_attention(lib::kFloat32); });
  add("causal attention bfloat16 fwd+bwd", [] { return causal_attention(lib::kBFloat16); });
  add("convnet step", convnet_step);
}

}  // namespace bench
