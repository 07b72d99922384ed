/* Our side of translate.py, which keeps a model loaded between its turns.
 *
 *     logitkit-beam-worker MODEL THREADS BEAMS TOKENS
 *
 * Each line of input is a batch, such as "5 6 1, 7 1". The answer is a line of JSON: the seconds
 * that lk_generate() took, and each prompt's best tokens. */
#include "support.h"

#include <logitkit/model.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Both arrays have room for one entry a character. */
static size_t parse_batch(char *line, int32_t *ids, lk_prompt *prompts)
{
    size_t count = 0;
    for (char *part; (part = strsep(&line, ",")); count++) {
        lk_prompt *prompt = &prompts[count];
        *prompt = (lk_prompt)LK_PROMPT_INIT;
        prompt->ids = ids;
        for (char *end; *ids = (int32_t)strtol(part, &end, 10), end != part; part = end, ids++)
            prompt->count++;
    }
    return count;
}

static void answer(lk_decoder *decoder, const lk_generate_params *params, char *line)
{
    int32_t *ids = allocate(strlen(line) + 1, sizeof *ids);
    lk_prompt *prompts = allocate(strlen(line) + 1, sizeof *prompts);
    const size_t count = parse_batch(line, ids, prompts);
    lk_results *results;
    const double start = now_seconds();
    must(lk_generate(decoder, prompts, count, params, &results));
    printf("[%.6f, [", now_seconds() - start);
    for (size_t i = 0; i < lk_results_count(results); i++) {
        const lk_result *result = lk_results_get(results, i);
        fputs(i ? ", " : "", stdout);
        print_ids(result->tokens, result->count);
    }
    puts("]]");
    lk_results_destroy(results);
    free(prompts);
    free(ids);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        die("usage: logitkit-beam-worker MODEL THREADS BEAMS TOKENS");
    lk_device *device = open_cpu(NULL, strtoul(argv[2], NULL, 10));
    lk_model_params load = LK_MODEL_PARAMS_INIT;
    load.quantize = LK_QUANTIZE_Q4_K;
    lk_model *model;
    lk_decoder *decoder;
    must(lk_model_load(device, argv[1], &load, &model));
    must(lk_model_decoder(model, &decoder));

    lk_sample_params sampling = LK_SAMPLE_PARAMS_INIT;
    must(lk_model_get_sampling(model, &sampling));
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    params.sampling = &sampling;
    params.flags = LK_GENERATE_NO_REUSE |
                   LK_GENERATE_NO_DRAFTS; /* the sentences recur, and the peers encode them anew */
    params.beams = strtoul(argv[3], NULL, 10);
    params.max_tokens = strtoul(argv[4], NULL, 10);
    sampling.min_new_tokens = (int32_t)params.max_tokens;

    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        answer(decoder, &params, line);
    free(line);
    lk_decoder_destroy(decoder);
    lk_model_destroy(model);
    lk_device_close(device);
    return 0;
}
