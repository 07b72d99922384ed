/* Loads ggml's GPU back ends, which peers.sh builds as plug-ins. */
#include "peers.h"

#include <ggml-backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool open_plugin(const char *api, const char *path, const char *device)
{
    if (access(path, F_OK)) {
        printf("ggml on %s: SKIPPED, as are the checks against it; see bench/peers.sh\n", api);
        return false;
    }
    peer_ggml_log_problems();
    if (!ggml_backend_load(path) || !ggml_backend_dev_by_name(device)) {
        printf("ggml on %s: SKIPPED, as are the checks against it; it cannot use %s\n", api, path);
        return false;
    }
    printf("llama.cpp with ggml %s on %s\n", ggml_version(), api);
    return true;
}

bool peer_ggml_open_cuda(void)
{
    setenv("GGML_CUDA_GRAPH_OPT", "1", 0); /* runs a layer's Q, K and V matmuls side by side */
    return open_plugin("CUDA", BENCH_PEERS "/cuda/libggml-cuda.so", "CUDA0");
}

bool peer_ggml_open_vulkan(void)
{
    if (ggml_backend_dev_by_name("CUDA0")) {
        puts("ggml on Vulkan: SKIPPED, as llama.cpp would take CUDA; run --device webgpu alone");
        return false;
    }
    return open_plugin("Vulkan", BENCH_PEERS "/vulkan/libggml-vulkan.so", "Vulkan0");
}
