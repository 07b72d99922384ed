#include "completion/labels.h"

#include "base/memory.h"
#include "completion/spelling.h"

#define SHOWN_BYTES 100 /* of a choice, in a message */

typedef struct label {
    int32_t *ids;
    size_t count;
    lk_text text; /* only until lk_labels_create() returns */
} label;

struct lk_labels {
    size_t count;
    label items[];
};

/* ---- The guard ---- */

/* A node of the trie: the labels from `first` to `end`, which share their first `depth` tokens.
 * As they are sorted, only the first can end there. A guard's `user` is the root. */
typedef struct trie_node {
    const label *first, *end;
    size_t depth;
} trie_node;

/* The token with which a label goes on from there, or -1. */
static int32_t next_token(const label *item, const trie_node *at)
{
    return item->count > at->depth ? item->ids[at->depth] : -1;
}

static lk_status fill(void *user, void *state, size_t left, size_t vocab, uint32_t *mask)
{
    const trie_node *at = state;
    (void)user, (void)left, (void)vocab;
    for (const label *item = at->first; item < at->end; item++) {
        const int32_t token = next_token(item, at);
        if (token >= 0)
            mask[token / 32] |= UINT32_C(1) << token % 32;
    }
    return LK_OK;
}

static lk_status copy_node(void *user, const void *state, void **copy)
{
    (void)user;
    if (!(*copy = lk_alloc(1, sizeof(trie_node))))
        return LK_ERR_MEMORY;
    memcpy(*copy, state, sizeof(trie_node));
    return LK_OK;
}

static lk_status start(void *user, size_t left, void **state)
{
    const trie_node *root = user;
    for (const label *item = root->first; item < root->end; item++)
        if (item->count > left)
            return lk_fail(LK_ERR_EMPTY, "a choice takes %zu tokens, and there is room for %zu",
                           item->count, left);
    return copy_node(user, root, state);
}

static lk_status advance(void *user, void *state, int32_t token)
{
    trie_node *at = state;
    (void)user;
    while (at->first < at->end && next_token(at->first, at) != token)
        at->first++;
    while (at->first < at->end && next_token(at->end - 1, at) != token)
        at->end--;
    at->depth++;
    return at->first < at->end
               ? LK_OK
               : lk_fail(LK_ERR_ARGUMENT, "no choice goes on with token %d", (int)token);
}

static void release(void *user, void *state)
{
    (void)user;
    free(state);
}

static int may_end(void *user, const void *state)
{
    const trie_node *at = state;
    (void)user;
    return at->first->count == at->depth;
}

static uint64_t text_hash(void *user, const void *state)
{
    const trie_node *root = user, *at = state;
    return (uint64_t)(at->first - root->first) << 32 | at->depth;
}

lk_status lk_labels_guard(const lk_labels *labels, size_t first, size_t count, lk_guard **guard)
{
    const trie_node root = {labels->items + first,
                            labels->items + lk_min(first + count, labels->count), 0};
    lk_guard_callbacks callbacks = {.size = sizeof callbacks,
                                    .fill = fill,
                                    .start = start,
                                    .fork = copy_node,
                                    .advance = advance,
                                    .release = release,
                                    .may_end = may_end,
                                    .text_hash = text_hash,
                                    .destroy = free};
    LK_TRY(copy_node(NULL, &root, &callbacks.user));
    return lk_guard_create(&callbacks, guard);
}

/* ---- Tokenising a choice, by a walk through a text guard that has only that one ---- */

typedef struct speller {
    const lk_tokenizer *tokenizer;
    size_t vocab;
    lk_ids encoded;
    lk_guard *guard;
    lk_guard_state *state;
    uint32_t *mask;
} speller;

static bool allows(const speller *s, int32_t token)
{
    return (size_t)token < s->vocab && s->mask[token / 32] >> token % 32 & 1;
}

static int32_t longest_allowed(const speller *s)
{
    int32_t best = -1;
    size_t longest = 0, size;
    for (int32_t token = 0; (size_t)token < s->vocab; token++) {
        /* Among equals the last, since byte tokens come before the usual ones. */
        if (allows(s, token) && lk_tokenizer_piece(s->tokenizer, token, &size) && size >= longest) {
            best = token;
            longest = size;
        }
    }
    return best;
}

static lk_status walk(const speller *s, label *item)
{
    lk_status status = LK_OK;
    bool as_encoded = true;
    while (status == LK_OK && !lk_guard_may_end(s->state)) {
        if ((status = lk_guard_fill(s->state, s->mask)) != LK_OK)
            break;
        const size_t at = item->count++;
        as_encoded = as_encoded && at < s->encoded.count && allows(s, s->encoded.data[at]);
        item->ids[at] = as_encoded ? s->encoded.data[at] : longest_allowed(s);
        status = lk_guard_advance(s->state, item->ids[at]);
    }
    return status;
}

static lk_status spell(const lk_spelling *how, label *item)
{
    const lk_text text = item->text;
    speller s = {.tokenizer = how->tokenizer, .vocab = how->limits.vocab};
    lk_guard_params limits = how->limits;
    limits.guards = &s.guard;
    limits.guard_count = 1;
    limits.eos_count = 0;
    s.mask = lk_alloc(LK_MASK_WORDS(s.vocab), sizeof *s.mask);
    item->ids = lk_alloc(text.size + 1, sizeof *item->ids); /* a token may be a dropped space */

    lk_status status = s.mask && item->ids ? LK_OK : LK_ERR_MEMORY;
    if (status == LK_OK)
        status = how->adds_space && text.size
                     ? lk_encode_behind_break(s.tokenizer, text, &s.encoded)
                     : lk_tokenizer_encode(s.tokenizer, text.data, text.size, 0, &s.encoded.data,
                                           &s.encoded.count);
    if (status == LK_OK)
        status = lk_guard_from_choices(how->vocabulary, &text, 1, NULL, &s.guard);
    if (status == LK_OK)
        status = lk_guard_start(&limits, &s.state);
    if (status == LK_OK)
        status = walk(&s, item);
    lk_guard_release(s.state);
    lk_guard_destroy(s.guard);
    free(s.encoded.data);
    free(s.mask);
    return status;
}

/* ---- The list ---- */

static int shown(const label *item)
{
    return (int)lk_min(item->text.size, SHOWN_BYTES);
}

static size_t shared_ids(const label *a, const label *b)
{
    size_t count = 0;
    while (count < a->count && count < b->count && a->ids[count] == b->ids[count])
        count++;
    return count;
}

static int by_ids(const void *a, const void *b)
{
    const trie_node fork = {.depth = shared_ids(a, b)};
    return next_token(a, &fork) - next_token(b, &fork);
}

static void sort_distinct(lk_labels *labels)
{
    const size_t count = labels->count;
    qsort(labels->items, count, sizeof(label), by_ids);
    labels->count = 1;
    for (size_t i = 1; i < count; i++) {
        if (by_ids(&labels->items[labels->count - 1], &labels->items[i]))
            labels->items[labels->count++] = labels->items[i];
        else
            free(labels->items[i].ids);
    }
}

lk_status lk_labels_create(const lk_text *choices, size_t count, const lk_spelling *spelling,
                           lk_labels **out)
{
    lk_labels *labels = *out = lk_alloc(1, lk_add(sizeof *labels, lk_mul(count, sizeof(label))));
    if (!labels)
        return LK_ERR_MEMORY;
    labels->count = count;
    for (label *item = labels->items; item < labels->items + count; item++) {
        item->text = *choices++;
        const lk_status status = spell(spelling, item);
        if (status != LK_OK)
            return lk_fail(status, "\"%.*s\": %s", shown(item), item->text.data, lk_last_error());
    }
    sort_distinct(labels);
    for (size_t i = 1; !spelling->limits.eos_count && i < labels->count; i++) {
        const label *a = &labels->items[i - 1], *b = &labels->items[i];
        if (shared_ids(a, b) == a->count)
            return lk_fail(LK_ERR_EMPTY,
                           "\"%.*s\" is the start of \"%.*s\", so it needs an EOS to end with",
                           shown(a), a->text.data, shown(b), b->text.data);
    }
    return LK_OK;
}

void lk_labels_destroy(lk_labels *labels)
{
    for (size_t i = 0; labels && i < labels->count; i++)
        free(labels->items[i].ids);
    free(labels);
}

size_t lk_labels_count(const lk_labels *labels)
{
    return labels->count;
}
