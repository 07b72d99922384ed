/* Beam search from an engine's own loop. The "engine" here is a table of letter pairs. */
#include <logitkit/logitkit.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BEAMS = 3, VOCAB = 4, EOS = 3, STEPS = 6 };

static const char letters[VOCAB] = {'a', 'b', 'n', '.'};
static const float follows[VOCAB][VOCAB] = {
    {-3, 0, 2, 1}, {3, -3, -3, -1}, {2, -3, -1, 0}, {0, 0, 0, 0}};

static void check(lk_status status)
{
    if (status != LK_OK) {
        fprintf(stderr, "%s\n", lk_last_error());
        exit(1);
    }
}

static void spell(const int32_t *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++)
        putchar(letters[tokens[i]]);
}

int main(void)
{
    lk_sample_params rules = LK_SAMPLE_PARAMS_INIT;
    rules.eos_ids = (const int32_t[]){EOS};
    rules.eos_count = 1;
    lk_beam_params params = LK_BEAM_PARAMS_INIT;
    params.beams = BEAMS;
    params.max_tokens = STEPS;
    params.sampling = &rules;
    params.sampling_count = 1;

    size_t size;
    lk_sampler *sampler;
    lk_beam_search *search;
    check(lk_beam_workspace_size(&params, &size));
    void *workspace = malloc(size);
    check(lk_beam_start(&params, workspace, size, &search));
    check(lk_sampler_create(NULL, VOCAB, &sampler));

    float rows[BEAMS][VOCAB];
    lk_logits logits = LK_LOGITS_INIT;
    logits.data = rows;
    logits.rows = BEAMS;
    logits.vocab = VOCAB;
    check(lk_beam_tile(LK_TYPE_F32, follows[1], 1, VOCAB, BEAMS, rows)); /* the prompt is "b" */

    int32_t tokens[STEPS][BEAMS];
    uint32_t parents[STEPS][BEAMS];
    uint8_t done = 0;
    for (size_t step = 0; !done; step++) {
        lk_beam_output output = LK_BEAM_OUTPUT_INIT;
        output.tokens = tokens[step];
        output.parents = parents[step];
        output.done = &done;
        check(lk_beam_step(sampler, search, &logits, &output));

        /* A real engine now gives each row its parent's cache, and feeds it its token. */
        for (size_t row = 0; row < BEAMS; row++)
            memcpy(rows[row], follows[tokens[step][row]], sizeof rows[row]);

        int32_t beams[BEAMS * STEPS];
        check(lk_beam_trace((lk_ids_shape){step + 1, 1, BEAMS}, (const int32_t *)tokens,
                            (const uint32_t *)parents, LK_IDS_BATCH_MAJOR, beams));
        if (!done) {
            fputs("leading: b", stdout);
            spell(beams, step + 1);
        }
        putchar('\n');
    }

    for (size_t rank = 0; rank < lk_beam_count(search, 0); rank++) {
        int32_t ids[STEPS];
        lk_hypothesis hypothesis = LK_HYPOTHESIS_INIT;
        hypothesis.tokens = ids;
        check(lk_beam_get(search, 0, rank, &hypothesis));
        printf("%.3f b", hypothesis.score);
        spell(ids, hypothesis.count);
        putchar('\n');
    }
    lk_sampler_destroy(sampler);
    free(workspace);
}
