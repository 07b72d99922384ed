/* A GBNF grammar. */
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_guard(lk_guard_from_grammar, (lk_text){(const char *)data, size}, NULL);
    return 0;
}
