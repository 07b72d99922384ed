/* llguidance through the C interface in its Python package, which has no header: the declarations
 * here are those of the version that peers.sh pins. */
#include "matcher.h"
#include "support.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef struct tokenizer_init {
    uint32_t count, eos;
    const uint32_t *sizes;
    const char *bytes, *json;
    bool needs_utf8;
    size_t (*encode)(const void *user, const char *text, size_t size, uint32_t *ids, size_t room);
    bool greedy;
    const void *user;
    const char *const *slices; /* NULL for the default ones */
} tokenizer_init;

typedef struct peer {
    void *(*new_tokenizer)(const tokenizer_init *init, char *error, size_t room);
    void (*free_tokenizer)(void *tokenizer);
    void (*constraint_init_set_defaults)(void *init, const void *tokenizer);
    void *(*new_matcher)(const void *init, const char *kind, const char *rule);
    const char *(*matcher_get_error)(void *matcher);
    int32_t (*matcher_compute_mask_into)(void *matcher, uint32_t *mask, size_t size);
    int32_t (*matcher_consume_token)(void *matcher, uint32_t token);
    void (*free_matcher)(void *matcher);
    void *tokenizer, *matcher;
    size_t mask_bytes;
} peer;

static void find(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        die("llguidance has no %s", name);
    memcpy(function, &symbol, sizeof symbol);
}

#define FIND(name) find(library, "llg_" #name, &p->name)

static size_t encode(const void *user, const char *text, size_t size, uint32_t *ids, size_t room)
{
    int32_t *own;
    size_t count;
    must(lk_tokenizer_encode(user, text, size, 0, &own, &count));
    if (count && room)
        memcpy(ids, own, (count < room ? count : room) * sizeof *ids);
    free(own);
    return count;
}

static bool compile(void *self, const mask_rule *rule)
{
    peer *p = self;
    uint64_t init[64]; /* opaque to us, and much smaller */
    p->constraint_init_set_defaults(init, p->tokenizer);
    p->matcher = p->new_matcher(init, rule->is_schema ? "json_schema" : "regex", rule->text);
    return !p->matcher_get_error(p->matcher);
}

static bool step(void *self, uint32_t *mask, int32_t token)
{
    const peer *p = self;
    return !p->matcher_compute_mask_into(p->matcher, mask, p->mask_bytes) &&
           mask_has(mask, token) && !p->matcher_consume_token(p->matcher, (uint32_t)token);
}

static void release(void *self)
{
    const peer *p = self;
    p->free_matcher(p->matcher);
}

static void close_peer(void *self)
{
    peer *p = self;
    p->free_tokenizer(p->tokenizer);
    free(p);
}

/* A special token is its name after the byte FF. */
static void load_tokens(peer *p, const token_table *tokens, bool forces)
{
    uint32_t *sizes = allocate(tokens->count, sizeof *sizes);
    size_t total = 0, size;
    for (size_t id = 0; id < tokens->count; id++) {
        lk_tokenizer_piece(tokens->tokenizer, (int32_t)id, &size);
        total += sizes[id] = (uint32_t)size + !tokens->pieces[id].size;
    }
    char *bytes = allocate(total, 1), *end = memset(bytes, 0xff, total);
    for (size_t id = 0; id < tokens->count; id++) {
        const char *piece = lk_tokenizer_piece(tokens->tokenizer, (int32_t)id, &size);
        end += sizes[id];
        memcpy(end - size, piece, size);
    }
    const tokenizer_init init = {.count = (uint32_t)tokens->count,
                                 .eos = (uint32_t)tokens->eos,
                                 .sizes = sizes,
                                 .bytes = bytes,
                                 .needs_utf8 = true,
                                 .encode = forces ? encode : NULL,
                                 .greedy = !forces,
                                 .user = tokens->tokenizer};
    char error[256];
    if (!(p->tokenizer = p->new_tokenizer(&init, error, sizeof error)))
        die("llguidance: %s", error);
    free(bytes);
    free(sizes);
}

bool peer_llguidance_open(const token_table *tokens, bool forces, matcher *m)
{
    void *library = dlopen(BENCH_PEERS "/llguidance/no-python.so", RTLD_NOW | RTLD_GLOBAL);
    if (!library ||
        !(library = dlopen(BENCH_PEERS "/llguidance/llguidance/_lib.abi3.so", RTLD_NOW)))
        return false;
    peer *p = allocate(1, sizeof *p);
    FIND(new_tokenizer);
    FIND(free_tokenizer);
    FIND(constraint_init_set_defaults);
    FIND(new_matcher);
    FIND(matcher_get_error);
    FIND(matcher_compute_mask_into);
    FIND(matcher_consume_token);
    FIND(free_matcher);
    p->mask_bytes = LK_MASK_WORDS(tokens->count) * sizeof(uint32_t);
    load_tokens(p, tokens, forces);
    *m = (matcher){forces ? "llg forcing" : "llg", p, compile, step, release, close_peer};
    return true;
}
