/* One item's beam search that never ends, for timing its steps. */
#ifndef BENCH_BEAM_SEARCH_H
#define BENCH_BEAM_SEARCH_H

#include <logitkit/beam.h>

typedef struct beam_search {
    lk_beam_params params;
    lk_sampler *sampler;
    void *workspace;
    size_t size, steps;
    lk_beam_search *search;
    int32_t tokens[LK_MAX_BEAMS]; /* of the latest step */
    uint32_t parents[LK_MAX_BEAMS];
    float totals[LK_MAX_BEAMS];
} beam_search;

/* It starts again every `length` steps. */
beam_search *beam_search_create(lk_device *device, size_t beams, size_t vocab, size_t length);
void beam_search_destroy(beam_search *s);
void beam_search_step(beam_search *s, const float *data, size_t vocab);

#endif
