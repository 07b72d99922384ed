/* A GGUF file, as a model and as a tokenizer. With an odd first byte, zeros follow as
 * its weights. */
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    lk_text input = {(const char *)data, size};
    const size_t zeros = take_byte(&input) % 2 ? 1 << 18 : 0;
    put_file("model.gguf", input, zeros);
    try_model(path_of("model.gguf"));
    try_tokenizer(path_of("model.gguf"));
    return 0;
}
