/* The lk_decoder that runs a loaded model. runner_rows.c gives its rows their places in the KV
 * cache, and runner.c runs them. */
#ifndef LK_MODEL_RUNNER_H
#define LK_MODEL_RUNNER_H

#include "engine/decoder.h"
#include "model/graph.h"
#include "model/kv_pages.h"

typedef struct lk_runner_row {
    lk_slot_list slots;
    size_t max_length;
    size_t written;  /* slots that the device's table has */
    size_t recorded; /* positions that the prefix index has been told of... */
    uint64_t node;   /* ...and the last of them there */

    lk_slot_list source_slots; /* for cross-attention */
    size_t source_count;
    const int32_t *unread_source; /* until the encoder has run; NULL if the cache had it */
} lk_runner_row;

typedef struct lk_runner {
    lk_decoder base;
    lk_graph graph;
    lk_kv_pages kv;
    lk_runner_row *rows;
    size_t row_count;     /* of `rows` */
    uint64_t table_epoch; /* counts the times that a table was replaced */

    lk_arena arena;  /* the activations and plans... */
    uint64_t epochs; /* ...and the sum of the three epochs that they were made for */

    lk_plan *encoder;
    int32_t *tokens; /* of its next run */
    lk_cursor *cursors;
    size_t token_room, cursor_room;

    lk_cache caches[]; /* [layers] */
} lk_runner;

/* As in lk_decoder_ops. */
lk_status lk_runner_open(lk_decoder *decoder, uint32_t row, lk_opening *opening);
lk_status lk_runner_fork(lk_decoder *decoder, uint32_t row, uint32_t parent, size_t length);
lk_status lk_runner_reserve(lk_decoder *decoder, uint32_t row, size_t length);
void lk_runner_record(lk_decoder *decoder, uint32_t row, const int32_t *ids, size_t length);
lk_status lk_runner_branch(lk_decoder *decoder, uint32_t row, uint32_t parent, size_t first,
                           const uint32_t *positions, size_t count);
void lk_runner_swap(lk_decoder *decoder, uint32_t row, size_t position, size_t other);
void lk_runner_close(lk_decoder *decoder, uint32_t row);

#endif
