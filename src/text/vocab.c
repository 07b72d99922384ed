#include "text/vocab.h"

#include "text/map.h"

/* The slot that holds `name`, or the free one that would. */
static uint32_t *find_slot(const lk_vocab *vocab, lk_span name)
{
    uint64_t hash = (uintptr_t)vocab->slots;
    for (size_t i = 0; i < name.size; i++)
        hash = (hash ^ (uint8_t)name.data[i]) * 0x100000001b3u; /* FNV-1a */
    for (size_t at = (size_t)lk_hash(vocab->slots, hash);; at++) {
        uint32_t *slot = &vocab->slots[at & (vocab->slot_count - 1)];
        if (!*slot || lk_span_equals(lk_strings_at(&vocab->names, *slot - 1), name))
            return slot;
    }
}

lk_status lk_vocab_append(lk_vocab *vocab, lk_span name)
{
    if (vocab->names.count == LK_MAX_TOKENS)
        return lk_fail(LK_ERR_LIMIT, "the tokenizer has more than %zu tokens", LK_MAX_TOKENS);
    if (name.size > LK_MAX_TOKEN_SIZE)
        return lk_fail(LK_ERR_LIMIT, "token %zu has %zu bytes; the limit is %zu",
                       vocab->names.count, name.size, LK_MAX_TOKEN_SIZE);
    if (vocab->names.bytes.size + name.size > LK_MAX_VOCAB_SIZE)
        return lk_fail(LK_ERR_LIMIT, "the tokens' names take more than %zu MiB",
                       LK_MAX_VOCAB_SIZE >> 20);
    return lk_strings_add(&vocab->names, name);
}

lk_status lk_vocab_init(lk_vocab *vocab, const lk_tokenizer_spec *spec)
{
    if (!spec->token_count)
        return lk_fail(LK_ERR_FORMAT, "the tokenizer's vocabulary is empty");
    for (size_t id = 0; id < spec->token_count; id++)
        LK_TRY(lk_vocab_append(vocab, spec->names[id]));

    vocab->slot_count = 2;
    while (vocab->slot_count < 2 * spec->token_count)
        vocab->slot_count *= 2;
    vocab->slots = lk_alloc(vocab->slot_count, sizeof *vocab->slots);
    vocab->flags = lk_alloc(spec->token_count + spec->added_count, 1);
    if (!vocab->slots || !vocab->flags)
        return LK_ERR_MEMORY;
    for (size_t id = 0; id < spec->token_count; id++)
        if (spec->names[id].size)
            *find_slot(vocab, spec->names[id]) = (uint32_t)id + 1;
    return LK_OK;
}

void lk_vocab_free(lk_vocab *vocab)
{
    lk_strings_free(&vocab->names);
    free(vocab->flags);
    free(vocab->slots);
}

int32_t lk_vocab_find(const lk_vocab *vocab, lk_span name)
{
    return (int32_t)*find_slot(vocab, name) - 1;
}

lk_status lk_vocab_require(const lk_vocab *vocab, lk_span name, const char *user, int32_t *id)
{
    *id = lk_vocab_find(vocab, name);
    if (*id < 0)
        return lk_fail(LK_ERR_FORMAT, "the tokenizer's vocabulary lacks \"%.*s\", needed for %s",
                       LK_QUOTE(name), user);
    return LK_OK;
}
