/* test_llama MODEL [PATTERN]: the adapter's tests, on an f32 GGUF that the runtime runs too. */
#include "harness.h"

#include <stdio.h>

const char *model_path;
struct llama_model *model;
const struct llama_vocab *vocab;
size_t tokens;

struct llama_context_params context_params(uint32_t sequences, uint32_t cells, bool unified)
{
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = cells;
    params.n_batch = params.n_ubatch = 32; /* so that prompts take several batches */
    params.n_seq_max = sequences;
    params.kv_unified = unified;
    params.type_k = params.type_v = GGML_TYPE_F32;
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.n_threads = params.n_threads_batch = 1;
    return params;
}

struct llama_context *open_context(uint32_t sequences, uint32_t cells, bool unified)
{
    struct llama_context *context =
        llama_init_from_model(model, context_params(sequences, cells, unified));
    assert_non_null(context);
    return context;
}

static void log_errors(enum ggml_log_level level, const char *text, void *user)
{
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, user);
}

int main(int argc, char **argv)
{
    llama_log_set(log_errors, stderr);
    llama_backend_init();
    if (argc < 2 || !(model = llama_model_load_from_file(argv[1], llama_model_default_params())))
        return 2;
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    model_path = argv[1];
    vocab = llama_model_get_vocab(model);
    tokens = (size_t)llama_vocab_n_tokens(vocab);
    const int failures =
        run_sampler_tests() + run_convention_tests() + run_decoder_tests() + run_batching_tests();
    llama_model_free(model);
    return failures > 0;
}
