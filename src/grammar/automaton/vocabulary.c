#include "grammar/automaton/vocabulary.h"

#include <logitkit/sample.h>

#define MAX_PIECE_SIZE UINT16_MAX
#define MAX_TOTAL_SIZE ((size_t)1 << 26)

/* clang-format off */
#define TAIL {0x80, 0xbf}

/* What both a JSON string and a dot take as it is: no controls, quote, backslash or line ends. */
static const lk_char_form plain[] = {
    {1, {{' ', '!'}}}, {1, {{'#', '['}}}, {1, {{']', '~'}}},
    {2, {{0xc2, 0xc2}, {0xa0, 0xbf}}},
    {2, {{0xc3, 0xdf}, TAIL}},
    {3, {{0xe0, 0xe0}, {0xa0, 0xbf}, TAIL}},
    {3, {{0xe1, 0xe1}, TAIL, TAIL}},
    {3, {{0xe2, 0xe2}, {0x80, 0x80}, {0x80, 0xa7}}},
    {3, {{0xe2, 0xe2}, {0x80, 0x80}, {0xaa, 0xbf}}},
    {3, {{0xe2, 0xe2}, {0x81, 0xbf}, TAIL}},
    {3, {{0xe3, 0xec}, TAIL, TAIL}},
    {3, {{0xed, 0xed}, {0x80, 0x9f}, TAIL}},
    {3, {{0xee, 0xef}, TAIL, TAIL}},
    {4, {{0xf0, 0xf0}, {0x90, 0xbf}, TAIL, TAIL}},
    {4, {{0xf1, 0xf3}, TAIL, TAIL, TAIL}},
    {4, {{0xf4, 0xf4}, {0x80, 0x8f}, TAIL, TAIL}},
};
static const lk_char_form words[] = {{1, {{' ', ' '}}}, {1, {{'a', 'z'}}}, {1, {{'A', 'Z'}}}};

static const struct {
    const lk_char_form *forms;
    size_t count;
} classes[LK_SLICES] = {
    {plain, LK_COUNT(plain)},
    {words, 3},     /* [ a-zA-Z] */
    {words, 2},     /* [ a-z] */
    {words + 1, 2}, /* [a-zA-Z] */
    {words + 1, 1}, /* [a-z] */
};
/* clang-format on */

typedef struct entry {
    uint64_t key; /* the first bytes, which decide most comparisons */
    const uint8_t *bytes;
    uint32_t size, token;
} entry;

static entry make_entry(const char *bytes, size_t size, size_t token)
{
    entry e = {0, (const uint8_t *)bytes, (uint32_t)size, (uint32_t)token};
    for (size_t i = 0; i < sizeof e.key; i++)
        e.key = e.key << 8 | (i < size ? e.bytes[i] : 0u);
    return e;
}

static int compare_entries(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    const int order = memcmp(a->bytes, b->bytes, lk_min(a->size, b->size));
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

typedef struct builder {
    lk_vocabulary *vocabulary;
    entry *entries; /* sorted */
    size_t count;
    uint32_t *path; /* [longest]: the nodes of the last token */
    char *reversed;
} builder;

static lk_status index_trie(lk_token_trie *trie)
{
    const size_t keys = 256 * 257 + 1;
    if (!(trie->starts = lk_alloc(keys, sizeof *trie->starts)))
        return LK_ERR_MEMORY;
    size_t key = 0, first = 0;
    for (uint32_t i = 0; i < trie->count; i = trie->nodes[i].depth ? trie->nodes[i].end : i + 1) {
        const lk_trie_node *node = &trie->nodes[i];
        first = node->depth ? first : node->byte;
        while (key <= 257 * first + (node->depth ? node->byte + 1u : 0))
            trie->starts[key++] = i;
    }
    while (key < keys)
        trie->starts[key++] = (uint32_t)trie->count;
    return LK_OK;
}

static void free_trie(lk_token_trie *trie)
{
    free(trie->nodes);
    free(trie->starts);
}

/* Leaves out the tokens of `skipped`, if that is given. */
static lk_status build_trie(const builder *b, const uint32_t *skipped, lk_token_trie *trie)
{
    size_t depth = 0;
    for (const entry *e = b->entries; e < b->entries + b->count; e++) {
        if (!e->size || (skipped && skipped[e->token / 32] >> e->token % 32 & 1))
            continue;
        LK_TRY(
            lk_reserve(&trie->nodes, &trie->capacity, trie->count + e->size, sizeof *trie->nodes));
        size_t shared = 0;
        while (shared < depth && shared + 1 < e->size &&
               trie->nodes[b->path[shared]].byte == e->bytes[shared])
            shared++;
        while (depth > shared)
            trie->nodes[b->path[--depth]].end = (uint32_t)trie->count;
        for (; depth < e->size; depth++) {
            const uint8_t last = depth + 1 == e->size;
            b->path[depth] = (uint32_t)trie->count;
            trie->nodes[trie->count++] =
                (lk_trie_node){0, last ? e->token : 0, (uint16_t)depth, e->bytes[depth], last};
        }
    }
    while (depth)
        trie->nodes[b->path[--depth]].end = (uint32_t)trie->count;
    return index_trie(trie);
}

static int starts_with(lk_span text, const lk_char_form *form)
{
    size_t i = 0;
    while (i < form->size && i < text.size && (uint8_t)text.data[i] >= form->ranges[i][0] &&
           (uint8_t)text.data[i] <= form->ranges[i][1])
        i++;
    return i == form->size;
}

/* In characters, or 0 if the token is not in the slice. */
static size_t length_in(const lk_token_slice *slice, lk_span text)
{
    size_t length = 0;
    for (; text.size; length++) {
        const lk_char_form *form = slice->forms;
        while (!starts_with(text, form))
            if (++form == slice->forms + slice->form_count)
                return 0;
        text = lk_span_from(text, form->size);
    }
    return length <= LK_SLICE_LENGTH ? length : 0;
}

static lk_status find_origins(const lk_token_trie *all, lk_token_slice *slice)
{
    if (!(slice->origins = lk_alloc(slice->rest.count, sizeof *slice->origins)))
        return LK_ERR_MEMORY;
    for (uint32_t i = 0, k = 0; i < slice->rest.count; i++) {
        const lk_trie_node *node = &slice->rest.nodes[i];
        if (node->end == i + 1)
            continue;
        while (all->nodes[k].depth != node->depth || all->nodes[k].byte != node->byte ||
               all->nodes[k].end == k + 1)
            k = all->nodes[k].end;
        slice->origins[i] = k++;
    }
    return LK_OK;
}

static lk_status build_slice(const builder *b, lk_token_slice *slice)
{
    const lk_vocabulary *v = b->vocabulary;
    if (!(slice->masks = lk_alloc((LK_SLICE_LENGTH + 1) * v->words, sizeof *slice->masks)))
        return LK_ERR_MEMORY;
    for (size_t token = 0; token < b->count; token++) {
        const size_t length = length_in(slice, lk_strings_at(&v->pieces, token));
        slice->has_length[length] = 1;
        if (length)
            slice->masks[length * v->words + token / 32] |= 1u << token % 32;
    }
    for (size_t i = 0; i < LK_SLICE_LENGTH * v->words; i++)
        slice->masks[i + v->words] |= slice->masks[i];
    LK_TRY(build_trie(b, slice->masks + LK_SLICE_LENGTH * v->words, &slice->rest));
    return find_origins(&v->forward, slice);
}

static lk_status build_indexes(builder *b)
{
    lk_vocabulary *v = b->vocabulary;
    char *reversed = b->reversed;
    for (size_t token = 0; token < b->count; token++) {
        const lk_span piece = lk_strings_at(&v->pieces, token);
        for (size_t i = 0; i < piece.size; i++)
            reversed[i] = piece.data[piece.size - 1 - i];
        b->entries[token] = make_entry(reversed, piece.size, token);
        reversed += piece.size;
    }
    qsort(b->entries, b->count, sizeof *b->entries, compare_entries);
    LK_TRY(build_trie(b, NULL, &v->backward));

    for (size_t token = 0; token < b->count; token++) {
        const lk_span piece = lk_strings_at(&v->pieces, token);
        b->entries[token] = make_entry(piece.data, piece.size, token);
    }
    qsort(b->entries, b->count, sizeof *b->entries, compare_entries);
    LK_TRY(build_trie(b, NULL, &v->forward));
    for (size_t i = 0; i < LK_SLICES; i++) {
        v->slices[i] = (lk_token_slice){.forms = classes[i].forms, .form_count = classes[i].count};
        LK_TRY(build_slice(b, &v->slices[i]));
    }
    return LK_OK;
}

static lk_status copy_pieces(lk_vocabulary *v, const lk_text *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const lk_span piece = {pieces[i].data, pieces[i].size};
        if (piece.size)
            LK_TRY(LK_NEED(pieces[i].data));
        if (piece.size > MAX_PIECE_SIZE || v->pieces.bytes.size > MAX_TOTAL_SIZE)
            return lk_fail(LK_ERR_LIMIT, "token %zu passes the limit of %d bytes, or of %zu in all",
                           i, MAX_PIECE_SIZE, MAX_TOTAL_SIZE);
        LK_TRY(lk_strings_add(&v->pieces, piece));
        v->longest = lk_max(v->longest, piece.size);
        for (size_t at = 0; at < piece.size; at++)
            v->occurs[(uint8_t)piece.data[at]] = 1;
        if (piece.size == 1)
            v->is_token[(uint8_t)piece.data[0]] = 1;
        if (piece.size && memchr(piece.data, ',', piece.size))
            LK_TRY(lk_ids_add(&v->commas, (int32_t)i));
        if (piece.size &&
            lk_span_has(lk_span_from(piece, lk_span_find(piece, LK_SPAN("\""))), LK_SPAN(",")))
            LK_TRY(lk_ids_add(&v->quoted_commas, (int32_t)i));
    }
    v->bytes_suffice = !memcmp(v->occurs, v->is_token, sizeof v->occurs);
    return LK_OK;
}

lk_status lk_vocabulary_create(const lk_text *pieces, size_t count, uint32_t flags,
                               lk_vocabulary **vocabulary)
{
    LK_TRY(LK_CLEAR(vocabulary));
    LK_TRY(LK_NEED(pieces));
    LK_TRY(lk_check_count("count", count, LK_MAX_VOCAB));
    if (flags & ~LK_VOCABULARY_DROPS_SPACE)
        return lk_fail(LK_ERR_ARGUMENT, "flags is %#x; expected 0 or LK_VOCABULARY_DROPS_SPACE",
                       flags);
    lk_vocabulary *v = lk_alloc(1, sizeof *v);
    if (!v)
        return LK_ERR_MEMORY;
    v->flags = flags;
    v->words = LK_MASK_WORDS(count);
    builder b = {.vocabulary = v, .count = count};
    lk_status status = copy_pieces(v, pieces, count);
    if (status == LK_OK)
        status = (b.entries = lk_alloc(count, sizeof *b.entries)) &&
                         (b.path = lk_alloc(v->longest, sizeof *b.path)) &&
                         (b.reversed = lk_alloc(v->pieces.bytes.size, 1))
                     ? build_indexes(&b)
                     : LK_ERR_MEMORY;
    free(b.entries);
    free(b.path);
    free(b.reversed);
    if (status == LK_OK)
        *vocabulary = v;
    else
        lk_vocabulary_destroy(v);
    return status;
}

void lk_vocabulary_destroy(lk_vocabulary *vocabulary)
{
    if (!vocabulary)
        return;
    for (size_t i = 0; i < LK_SLICES; i++) {
        free(vocabulary->slices[i].masks);
        free(vocabulary->slices[i].origins);
        free_trie(&vocabulary->slices[i].rest);
    }
    free_trie(&vocabulary->forward);
    free_trie(&vocabulary->backward);
    free(vocabulary->commas.data);
    free(vocabulary->quoted_commas.data);
    lk_strings_free(&vocabulary->pieces);
    free(vocabulary);
}
