// A regression network with one hidden layer, fed by dense features and sparse clicks. It is written once,
// and runs on either runtime.
#pragma once

#include <memtally/matrix.hpp>
#include <numeric>
#include <random>

using memtally::Matrix;
using Doubles = std::vector<double>;

constexpr uint32_t kFeatures = 32, kItems = 512, kHidden = 64;

/// Which factor of a product is transposed.
enum class Transpose { neither, first, second };

inline Matrix random_matrix(uint32_t rows, uint32_t columns, double scale, uint32_t seed) {
  std::mt19937 random(seed);
  Doubles values(size_t{rows} * columns);
  for (double& value : values) value = scale * (random() / 0x1p31 - 1);
  return {rows, columns, std::move(values)};
}

struct Batch {
  Matrix features, clicks, labels;

  Batch(uint32_t size, uint32_t seed) : features(random_matrix(size, kFeatures, 1, seed)) {
    std::mt19937 random(~seed);
    clicks = {size, kItems, Doubles(size_t{size} * 4, 1), Matrix::Layout::coo};
    Doubles wanted(size);
    for (uint32_t i = 0; i < size * 4; ++i) {
      clicks.row_index.push_back(i % size);
      clicks.column_index.push_back(random() % kItems);
      wanted[i % size] += std::get<Doubles>(features.values)[i % size * kFeatures + i / size] +
                          clicks.column_index[i] % 2 * 0.1;
    }
    labels = {size, 1, std::move(wanted)};
  }
};

template <class Runtime>
class Network {
 public:
  explicit Network(Runtime& runtime)
      : run_(runtime),
        dense_weights_(run_.input("dense_weights", random_matrix(kFeatures, kHidden, 0.2, 1001))),
        embeddings_(run_.input("embeddings", random_matrix(kItems, kHidden, 0.1, 1002))),
        output_weights_(run_.input("output_weights", random_matrix(kHidden, 1, 0.2, 1003))) {}

  /// One step of gradient descent. Returns the mean squared error before it. The weights change only after
  /// the steps that need the most memory, so a step that runs out of it can be tried again.
  double train(const Batch& batch) {
    auto features = run_.input("features", batch.features);
    auto clicks = run_.input("clicks", batch.clicks);

    auto hidden = run_.multiply("hidden", features, dense_weights_);
    run_.add(hidden, 1, run_.multiply("embedded", clicks, embeddings_));
    run_.relu(hidden);
    run_.to_sparse(hidden);  // Half of it is zeros now.
    auto error = run_.multiply("error", hidden, output_weights_);
    run_.add(error, -1, run_.input("labels", batch.labels));

    run_.to_dense(hidden);  // The sparse product cannot transpose.
    auto output_gradient = run_.multiply("output_gradient", hidden, error, Transpose::first);
    auto hidden_error = run_.multiply("hidden_error", error, output_weights_, Transpose::second);
    run_.relu_backward(hidden_error, hidden);
    run_.to_dense(clicks);
    auto embedding_gradient = run_.multiply("embedding_gradient", clicks, hidden_error, Transpose::first);
    auto dense_gradient = run_.multiply("dense_gradient", features, hidden_error, Transpose::first);

    const double rate = -0.2 / batch.labels.rows;
    run_.add(embeddings_, rate, embedding_gradient);
    run_.add(dense_weights_, rate, dense_gradient);
    run_.add(output_weights_, rate, output_gradient);

    const Doubles errors = run_.read(error);
    return std::inner_product(errors.begin(), errors.end(), errors.begin(), 0.0) / batch.labels.rows;
  }

  Doubles weights() {
    Doubles all;
    for (const auto* each : {&dense_weights_, &embeddings_, &output_weights_})
      for (const double weight : run_.read(*each)) all.push_back(weight);
    return all;
  }

 private:
  Runtime& run_;
  typename Runtime::Tensor dense_weights_, embeddings_, output_weights_;
};
