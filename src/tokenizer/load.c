/* lk_tokenizer_load(), and what its readers share. */
#include "tokenizer/spec.h"

#include <sys/stat.h>

lk_status lk_spec_make_names(lk_tokenizer_spec *spec, size_t count)
{
    if (count > LK_MAX_TOKENS)
        return lk_fail(LK_ERR_LIMIT, "the tokenizer has %zu ids; the limit is %zu", count,
                       LK_MAX_TOKENS);
    spec->token_count = count;
    spec->names = lk_alloc(count, sizeof *spec->names);
    return spec->names ? LK_OK : LK_ERR_MEMORY;
}

lk_status lk_spec_name_token(lk_tokenizer_spec *spec, lk_span variable, lk_span token)
{
    if (!token.size)
        return LK_OK;
    LK_TRY(lk_strings_add(&spec->chat.tokens, variable));
    return lk_strings_add(&spec->chat.tokens, token);
}

void lk_spec_free(lk_tokenizer_spec *spec)
{
    free(spec->names);
    free(spec->scores);
    free(spec->merges);
    free(spec->added);
    lk_strings_free(&spec->chat.tokens);
}

int lk_merge_parse(lk_span text, lk_merge_spec *merge)
{
    const char *space = memchr(text.data, ' ', text.size);
    if (!space)
        return 0;
    const size_t at = (size_t)(space - text.data);
    *merge = (lk_merge_spec){lk_span_cut(text, 0, at), lk_span_from(text, at + 1)};
    return 1;
}

int lk_is_prepend_scheme(lk_span scheme)
{
    return !scheme.size || lk_span_equals(scheme, LK_SPAN("always")) ||
           lk_span_equals(scheme, LK_SPAN("first")) || lk_span_equals(scheme, LK_SPAN("never"));
}

lk_status lk_tokenizer_load(const char *path, lk_tokenizer **tokenizer)
{
    LK_TRY(LK_CLEAR(tokenizer));
    LK_TRY(LK_NEED(path));
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode)
               ? lk_tokenizer_load_folder(path, tokenizer)
               : lk_tokenizer_load_gguf(path, tokenizer);
}
