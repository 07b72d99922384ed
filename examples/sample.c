#include <logitkit/logitkit.h>
#include <stdio.h>

int main(void)
{
    const float logits[] = {1.5f, 0.2f, 3.1f, 2.9f, -1.0f};
    lk_sample_params params = LK_SAMPLE_PARAMS_INIT;
    params.top_p = 0.9f;
    params.seed = 42; /* and params.position = 1, 2, ... for the tokens that follow */
    lk_sampler *sampler;
    int32_t token;
    if (lk_sampler_create(NULL, 5, &sampler) || lk_sample(sampler, logits, 5, &params, &token))
        return puts(lk_last_error()), 1;
    lk_sampler_destroy(sampler);
    printf("token %d\n", token);
}
