/* logitkit's abstract model over a llama_context. */
#include "support.h"

#include <math.h>

/* llama_decode() is the one call that both older and newer versions of llama.cpp have. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* The llama.cpp sequence that holds a row's KV cache. */
typedef struct sequence {
    llama_seq_id id;
    llama_pos length;
    int32_t listed, next; /* within feed(): its tokens, and the next one's place in the batch */
} sequence;

typedef struct adapter {
    struct llama_context *context;
    const struct llama_vocab *vocab;
    llama_memory_t cache;
    bool unified; /* else each sequence has a cache of its own */
    char architecture[64];
    sequence *rows; /* [max_rows]: those of the context that are this decoder's, by rising id */
    size_t max_rows;
    struct llama_batch batch;
    int32_t *places; /* [n_batch]: where each token of a call is in the batch */
    float *logits;   /* [logit_rows][vocab], for when llama.cpp's are in another order */
    size_t logit_rows;
} adapter;

static void clear(void *user, uint32_t row)
{
    const adapter *a = user;
    (void)llama_memory_seq_rm(a->cache, a->rows[row].id, -1, -1);
    a->rows[row].length = 0;
}

/* Separate caches share a pass of the model only where consecutive sequences follow each other in
 * the batch, so for them it is sorted. */
static void place_tokens(adapter *a, const uint32_t *rows, size_t count)
{
    for (size_t row = 0; row < a->max_rows; row++)
        a->rows[row].listed = 0;
    for (size_t i = 0; i < count; i++)
        a->rows[rows[i]].listed++;
    int32_t next = 0;
    for (size_t row = 0; row < a->max_rows; row++) {
        a->rows[row].next = next;
        next += a->rows[row].listed;
    }
    for (size_t i = 0; i < count; i++)
        a->places[i] = a->unified ? (int32_t)i : a->rows[rows[i]].next++;
}

static lk_status decode(adapter *a)
{
    const int32_t code = llama_decode(a->context, a->batch);
    if (code == 1) {
        for (size_t row = 0; row < a->max_rows; row++)
            a->rows[row].length -= a->rows[row].listed;
        return fail(LK_ERR_LIMIT, "llama.cpp's cache is full; raise n_ctx, which is %u%s",
                    llama_n_ctx(a->context),
                    llama_model_n_swa(llama_get_model(a->context)) ? ", and set swa_full" : "");
    }
    if (code == 2)
        return fail(LK_ERR_CANCELLED, "llama.cpp's abort callback ended the step");
    return code ? fail(LK_ERR_DEVICE, "llama_decode() failed with %d", code) : LK_OK;
}

/* Points *logits at those of the batch's tokens at `places`. */
static lk_status get_logits(adapter *a, const int32_t *places, size_t outputs, const float **logits)
{
    const size_t vocab = (size_t)llama_vocab_n_tokens(a->vocab);
    float *all = llama_get_logits(a->context);
    bool in_order = true;
    for (size_t i = 1; i < outputs; i++)
        in_order &= places[i - 1] < places[i];
    if (!in_order) {
        if (a->logit_rows < outputs) {
            free(a->logits);
            a->logits = calloc(outputs, vocab * sizeof *a->logits);
            a->logit_rows = a->logits ? outputs : 0;
        }
        if (!(all = a->logits))
            return out_of_memory();
        for (size_t i = 0; i < outputs; i++)
            memcpy(all + i * vocab, llama_get_logits_ith(a->context, places[i]),
                   vocab * sizeof *all);
    }
    int32_t suppressed_count;
    const llama_token *suppressed = llama_vocab_get_suppress_tokens(a->vocab, &suppressed_count);
    for (size_t i = 0; i < outputs; i++)
        for (int32_t at = 0; at < suppressed_count; at++)
            all[i * vocab + (size_t)suppressed[at]] = -INFINITY;
    *logits = all;
    return LK_OK;
}

static lk_status feed(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
                      size_t outputs, const float **logits)
{
    adapter *a = user;
    place_tokens(a, rows, count);
    for (size_t i = 0; i < count; i++) {
        sequence *s = &a->rows[rows[i]];
        const int32_t at = a->places[i];
        if (!s->length)
            clear(a, rows[i]); /* of what the application may have put there between calls */
        a->batch.token[at] = tokens[i];
        a->batch.pos[at] = s->length++;
        a->batch.n_seq_id[at] = 1;
        a->batch.seq_id[at][0] = s->id;
        a->batch.logits[at] = (int8_t)(i >= count - outputs);
    }
    a->batch.n_tokens = (int32_t)count;
    TRY(decode(a));
    return outputs ? get_logits(a, a->places + count - outputs, outputs, logits) : LK_OK;
}

/* Whether llama.cpp still has all that the token after a sequence's first `length` attends to. A
 * sliding window drops old tokens, and the application may have cleared the cache. */
static lk_status check_kept(const adapter *a, const sequence *s, llama_pos length)
{
    if (llama_memory_seq_pos_max(a->cache, s->id) != s->length - 1)
        return fail(LK_ERR_ARGUMENT, "sequence %d is the decoder's, but its tokens have changed",
                    s->id);
    const llama_pos window = llama_model_n_swa(llama_get_model(a->context)),
                    needed = window && length > window ? length - window + 1 : 0;
    if (llama_memory_seq_pos_min(a->cache, s->id) > needed)
        return fail(LK_ERR_UNSUPPORTED, "%s has dropped the tokens to go back to; set swa_full",
                    a->architecture);
    return LK_OK;
}

static lk_status cut(const adapter *a, sequence *s, llama_pos length)
{
    if (length < s->length && !llama_memory_seq_rm(a->cache, s->id, length, -1))
        return fail(LK_ERR_UNSUPPORTED, "the cache of %s cannot trim a sequence", a->architecture);
    s->length = length;
    return LK_OK;
}

static lk_status trim(void *user, uint32_t row, size_t length)
{
    const adapter *a = user;
    TRY(check_kept(a, &a->rows[row], (llama_pos)length));
    return cut(a, &a->rows[row], (llama_pos)length);
}

/* Separate caches can copy only a whole sequence. */
static lk_status copy(void *user, uint32_t row, uint32_t from, size_t length)
{
    adapter *a = user;
    TRY(check_kept(a, &a->rows[from], (llama_pos)length));
    clear(a, row);
    llama_memory_seq_cp(a->cache, a->rows[from].id, a->rows[row].id, -1, -1);
    a->rows[row].length = a->rows[from].length;
    return cut(a, &a->rows[row], (llama_pos)length);
}

static void destroy(void *user)
{
    adapter *a = user;
    for (uint32_t row = 0; row < a->max_rows; row++)
        clear(a, row);
    llama_batch_free(a->batch);
    free(a->rows);
    free(a->places);
    free(a->logits);
    free(a);
}

static lk_status set_up(adapter *a)
{
    const struct llama_model *model = llama_get_model(a->context);
    (void)llama_model_meta_val_str(model, "general.architecture", a->architecture,
                                   sizeof a->architecture);
    a->cache = llama_get_memory(a->context);
    const char *obstacle = llama_model_has_encoder(model) ? "has an encoder"
                           : llama_model_is_recurrent(model) || llama_model_is_hybrid(model)
                               ? "has a recurrent state, which cannot be trimmed"
                           : !a->cache || llama_model_is_diffusion(model)
                               ? "keeps no cache of its sequences"
                               : NULL;
    if (obstacle)
        return fail(LK_ERR_UNSUPPORTED, "the architecture %s %s", a->architecture, obstacle);

    a->vocab = llama_model_get_vocab(model);
    a->unified = llama_n_ctx_seq(a->context) == llama_n_ctx(a->context);
    const size_t count = llama_n_seq_max(a->context), batch_size = llama_n_batch(a->context);
    if (!(a->rows = calloc(count, sizeof *a->rows)) ||
        !(a->places = calloc(batch_size, sizeof *a->places)))
        return out_of_memory();
    for (llama_seq_id id = 0; (size_t)id < count && a->max_rows < batch_size; id++)
        if (llama_memory_seq_pos_max(a->cache, id) < 0)
            a->rows[a->max_rows++].id = id;
    if (!a->max_rows)
        return fail(LK_ERR_LIMIT, "all of the context's sequences hold tokens; raise n_seq_max, or "
                                  "call llama_memory_clear() first");
    a->batch = llama_batch_init((int32_t)batch_size, 0, 1);
    return LK_OK;
}

static lk_status create(adapter *a, lk_decoder **decoder)
{
    TRY(set_up(a));
    lk_decoder_callbacks callbacks = LK_DECODER_CALLBACKS_INIT;
    callbacks.user = a;
    callbacks.vocab = (size_t)llama_vocab_n_tokens(a->vocab);
    callbacks.context = llama_n_ctx_seq(a->context);
    callbacks.feed = feed;
    callbacks.clear = clear;
    callbacks.trim = trim;
    callbacks.copy = copy;
    callbacks.destroy = destroy;
    callbacks.max_rows = a->max_rows;
    callbacks.max_inputs = llama_n_batch(a->context);
    /* The application's own sequences take a share that can change. decode() finds that out. */
    callbacks.cache_tokens = a->unified ? llama_n_ctx(a->context) : 0;
    return lk_decoder_create(NULL, &callbacks, decoder);
}

lk_status lk_llama_decoder(struct llama_context *context, lk_decoder **decoder)
{
    TRY(NEED(decoder));
    *decoder = NULL;
    TRY(NEED(context));
    adapter *a = calloc(1, sizeof *a);
    if (!a)
        return out_of_memory();
    a->context = context;
    const lk_status status = create(a, decoder);
    if (status != LK_OK)
        destroy(a);
    return status;
}
