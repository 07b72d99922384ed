/* Draws and weights against a float64 softmax, which owes nothing to the integer arithmetic. */
#include "inputs.h"
#include "outputs.h"

#include <math.h>

#define VOCAB 97
#define PAIR_VOCAB 7
#define TEMPERATURE 0.8F

/* In standard deviations: chance passes it once in 3 million times. */
#define LIMIT 5.0

typedef enum counter { BY_POSITION, BY_SEED, BY_STREAM, COUNTERS } counter;

static void softmax(const float *values, size_t count, double temperature, double *out)
{
    double best = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++)
        best = values[i] > best ? values[i] : best;
    for (size_t i = 0; i < count; i++)
        sum += out[i] = exp((values[i] - best) / temperature);
    for (size_t i = 0; i < count; i++)
        out[i] /= sum;
}

/* Pearson's statistic as a normal deviate (Wilson and Hilferty). Rare cells are pooled. */
static double chi_square(const size_t *seen, const double *shares, size_t cells, size_t draws)
{
    double statistic = 0, freedom = -1, observed = 0, expected = 0;
    for (size_t i = 0; i < cells; i++) {
        observed += (double)seen[i];
        expected += shares[i] * (double)draws;
        if (expected >= 10) {
            statistic += (observed - expected) * (observed - expected) / expected;
            freedom++;
            observed = expected = 0;
        }
    }
    const double variance = 2 / (9 * freedom);
    return (cbrt(statistic / freedom) - 1 + variance) / sqrt(variance);
}

/* One case for each draw, order and counter. */
#define CASES (4 * 2 * COUNTERS)

typedef struct drawer {
    lk_sample_params params;
    counter steps;
    uint64_t *random;
} drawer;

static drawer make_drawer(uint64_t *random)
{
    const size_t number = current_case();
    drawer d = {LK_SAMPLE_PARAMS_INIT, (counter)(number / 8 % COUNTERS), random};
    d.params.draw = (lk_draw)(number % 4);
    d.params.order = (lk_order)(number / 4 % 2);
    d.params.temperature = TEMPERATURE;
    d.params.seed = random_below(random, 1000) << 32;
    return d;
}

/* Neighbouring counters, the worst that a caller can give a generator. */
static size_t draw(drawer *d, const float *values, size_t vocab)
{
    lk_sample_params *p = &d->params;
    p->position += d->steps == BY_POSITION;
    p->seed += d->steps == BY_SEED;
    p->stream += d->steps == BY_STREAM;
    if (p->draw == LK_DRAW_MT19937 && p->position == 640) { /* its cost grows with the position */
        p->position = 0;
        p->seed++;
    }
    p->uniform = random_uniform(d->random);
    int32_t token;
    CHECK_OK(lk_sample(engines[engine_count - 2].sampler, values, vocab, p, &token));
    CHECK(token >= 0 && (size_t)token < vocab && isfinite(values[token]), "token %d", token);
    return (size_t)token;
}

static void frequency_case(uint64_t *random)
{
    float values[VOCAB];
    for (size_t i = 0; i < VOCAB; i++)
        values[i] = one_in(random, 10) ? -INFINITY : random_normal(random);
    drawer d = make_drawer(random);
    const size_t draws = effort(8000, 400000);
    size_t seen[VOCAB] = {0};
    for (size_t i = 0; i < draws; i++)
        seen[draw(&d, values, VOCAB)]++;

    double shares[VOCAB];
    softmax(values, VOCAB, TEMPERATURE, shares);
    const double fit = chi_square(seen, shares, VOCAB, draws);
    CHECK(fabs(fit) < LIMIT, "chi-square is %.1f standard deviations off", fit);

    /* The test has the power to notice a temperature that is off by 25%, or by 4% in a full run. */
    softmax(values, VOCAB, TEMPERATURE * (1 + (double)effort(25, 4) / 100), shares);
    const double misfit = chi_square(seen, shares, VOCAB, draws);
    CHECK(misfit > LIMIT, "a wrong temperature is only %.1f standard deviations off", misfit);
}

static void draws_follow_the_softmax(void **state)
{
    (void)state;
    run_cases(__func__, CASES, frequency_case);
}

static void pair_case(uint64_t *random)
{
    float values[PAIR_VOCAB];
    for (size_t i = 0; i < PAIR_VOCAB; i++)
        values[i] = random_unit(random);
    double single[PAIR_VOCAB], shares[PAIR_VOCAB * PAIR_VOCAB];
    softmax(values, PAIR_VOCAB, TEMPERATURE, single);
    for (size_t i = 0; i < COUNT(shares); i++)
        shares[i] = single[i / PAIR_VOCAB] * single[i % PAIR_VOCAB];

    drawer d = make_drawer(random);
    const size_t pairs = effort(2000, 100000);
    size_t seen[COUNT(shares)] = {0};
    for (size_t i = 0; i < pairs; i++) {
        const size_t first = draw(&d, values, PAIR_VOCAB);
        seen[first * PAIR_VOCAB + draw(&d, values, PAIR_VOCAB)]++;
    }
    const double fit = chi_square(seen, shares, COUNT(shares), pairs);
    CHECK(fabs(fit) < LIMIT, "chi-square is %.1f standard deviations off", fit);
}

static void consecutive_draws_are_independent(void **state)
{
    (void)state;
    run_cases(__func__, CASES, pair_case);
}

static void variation_case(uint64_t *random)
{
    const size_t vocab = 1 + random_below(random, 3000);
    lk_sample_params p = LK_SAMPLE_PARAMS_INIT;
    p.temperature = exp2f(38 * random_unit(random) - 19);
    const float spread = p.temperature * PICK(random, 0.1F, 1, 4, 20);
    const float offset = p.temperature * PICK(random, 0, 0, 30, -30, 1e4F, -1e6F, 1e20F);
    float *values = scratch(vocab, sizeof *values);
    for (size_t i = 0; i < vocab; i++)
        values[i] = offset + spread * random_normal(random);

    const lk_logits logits = single_row(values, vocab);
    const lk_sample_output out = full_output(1, 0, vocab);
    CHECK_OK(
        lk_sample_batch(engines[random_below(random, engine_count)].sampler, &logits, &p, 1, &out));
    assert_int_equal(out.kept_counts[0], vocab);
    double *shares = scratch(vocab, sizeof *shares), distance = 0;
    softmax(values, vocab, p.temperature, shares);
    for (size_t i = 0; i < vocab; i++)
        distance += fabs(out.kept_probs[i] - shares[i]) / 2;
    CHECK(distance <= 1e-7, "the total variation distance is %g", distance);
}

static void probabilities_are_those_of_the_softmax(void **state)
{
    (void)state;
    run_cases(__func__, effort(300, 10000), variation_case);
}

int run_distribution_tests(void)
{
    const struct CMUnitTest distribution[] = {
        TEST(draws_follow_the_softmax),
        TEST(consecutive_draws_are_independent),
        TEST(probabilities_are_those_of_the_softmax),
    };
    return cmocka_run_group_tests(distribution, NULL, NULL);
}
