#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

// Queues a kernel that sets `count` floats to `value`.
void fill(float* data, std::size_t count, float value, cudaStream_t stream);
