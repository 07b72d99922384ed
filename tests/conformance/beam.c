/* Searches on a model made of tables, which stands in for a user's own engine. */
#include "trial.h"

/* All that the logits depend on. */
typedef struct row_state {
    size_t length;
    int32_t last, source; /* -1: none */
} row_state;

typedef struct table_model {
    array last, previous, position, source;
    id_list sources; /* [items], or none */
    size_t capacity; /* in rows */
    row_state *rows; /* [2][capacity]: the second half is for reordering */
    float *logits;   /* [capacity][vocab] */
} table_model;

static lk_status prefill(void *user, const lk_prefix *prefixes, size_t count, size_t copies,
                         size_t max_steps)
{
    table_model *model = user;
    (void)max_steps;
    if (count * copies > model->capacity)
        return lk_fail(LK_ERR_LIMIT, "%zu rows were started for %zu", count * copies,
                       model->capacity);
    for (size_t row = 0; row < count * copies; row++) {
        const lk_prefix *prefix = &prefixes[row / copies];
        model->rows[row].length = prefix->count;
        model->rows[row].last = prefix->count ? prefix->ids[prefix->count - 1] : -1;
        model->rows[row].source = prefix->source_count ? model->sources.ids[prefix->source[0]] : -1;
    }
    return LK_OK;
}

static bool add_row(float *sum, const array *table, int64_t row)
{
    if (row < 0 || (size_t)row >= table->rows)
        return false;
    for (size_t i = 0; i < table->columns; i++)
        sum[i] += ((const float *)table->data)[(size_t)row * table->columns + i];
    return true;
}

static lk_status step(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
                      const float **logits)
{
    table_model *model = user;
    const size_t vocab = model->last.columns;
    memset(model->logits, 0, count * vocab * sizeof(float));
    for (size_t i = 0; i < count; i++) {
        row_state *row = &model->rows[rows[i]];
        float *sum = model->logits + i * vocab;
        row->length++;
        if (!add_row(sum, &model->last, tokens[i]) ||
            !add_row(sum, &model->position, (int64_t)row->length) ||
            (row->length > 1 && !add_row(sum, &model->previous, row->last)) ||
            (row->source != -1 && !add_row(sum, &model->source, row->source)))
            return lk_fail(LK_ERR_LIMIT, "row %u has left the tables", rows[i]);
        row->last = tokens[i];
    }
    *logits = model->logits;
    return LK_OK;
}

static lk_status reorder(void *user, const uint32_t *rows, const uint32_t *parents, size_t count)
{
    const table_model *model = user;
    const row_state *old =
        memcpy(model->rows + model->capacity, model->rows, model->capacity * sizeof *old);
    for (size_t i = 0; i < count; i++)
        model->rows[rows[i]] = old[parents[i]];
    return LK_OK;
}

static array get_table(trial *t, const char *suffix)
{
    char name[256];
    snprintf(name, sizeof name, "%s.%s", get_string(t, "tables"), suffix);
    return named_array(t, name, "F32", ANY, get_count(t, "vocab"));
}

void check_beam(trial *t)
{
    const json_t *prompts = get_list(t, "prompts");
    table_model *model = trial_alloc(t, 1, sizeof *model);
    model->last = get_table(t, "last");
    model->previous = get_table(t, "previous");
    model->position = get_table(t, "position");
    model->source = get_table(t, "source");
    const size_t item_count = json_array_size(prompts);
    model->capacity = item_count * get_count(t, "num_beams");
    model->rows = trial_alloc(t, 2 * model->capacity, sizeof *model->rows);
    model->logits = trial_alloc(t, model->capacity * model->last.columns, sizeof(float));

    lk_decoder_callbacks callbacks = LK_DECODER_CALLBACKS_INIT;
    callbacks.user = model;
    callbacks.vocab = model->last.columns;
    callbacks.context = model->position.rows - 1;
    callbacks.prefill = prefill;
    callbacks.step = step;
    callbacks.reorder = reorder;

    /* A source need not be in the vocabulary, as an encoder's input must. So that input is the
     * item's number, by which prefill() looks the source up. */
    model->sources = get_ids(t, "sources");
    id_list *sources = NULL;
    if (model->sources.count) {
        REQUIRE(t, model->sources.count == item_count, "sources and prompts differ in number");
        int32_t *items = trial_alloc(t, item_count, sizeof *items);
        sources = trial_alloc(t, item_count, sizeof *sources);
        for (size_t i = 0; i < item_count; i++) {
            items[i] = (int32_t)i;
            sources[i] = (id_list){&items[i], 1};
        }
        callbacks.start_token = to_int(t, json_array_get(json_array_get(prompts, 0), 0));
    }
    REQUIRE_OK(t, lk_decoder_create(t->device, &callbacks, &t->decoder));
    check_search(t, sources, (int32_t)callbacks.start_token, 1e-5);
}
