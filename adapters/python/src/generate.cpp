/* lk_generate() on a model that Python runs. */
#include "array.h"
#include "rules.h"

#include <utility>

namespace
{

struct Engine {
    nb::handle model; /* see Engine in _core.pyi */
    int gpu;
    size_t vocab;
    size_t unstarted; /* prompts */
    Array logits;
    Deferred deferred;
};

Engine &engine_of(void *user)
{
    return *static_cast<Engine *>(user);
}

/* The model has read its prompts already, each into the rows that one prefill of all gives it. */
lk_status prefill(void *user, const lk_prefix *, size_t count, size_t, size_t)
{
    if (count == std::exchange(engine_of(user).unstarted, 0))
        return LK_OK;
    lk_set_error("the model has read all prompts as one batch, so they must start together and "
                 "just once; %zu were to start apart from the others",
                 count);
    return LK_ERR_UNSUPPORTED;
}

lk_status step(void *user, const uint32_t *rows, const int32_t *tokens, size_t count,
               const float **logits)
{
    Engine &e = engine_of(user);
    const bool fine = e.deferred.run([&] {
        e.logits = Array(call_method(e.model, INTERNED("step"), std::vector(rows, rows + count),
                                     std::vector(tokens, tokens + count)),
                         "the model's logits");
        e.logits.expect(nb::dtype<float>());
        e.logits.expect_on(e.gpu);
        if (e.logits.rows != count || e.logits.width != e.vocab || !e.logits.is_packed())
            e.logits.refuse_shape("that of the first step");
        *logits = static_cast<const float *>(e.logits.data);
    });
    return fine ? LK_OK : LK_ERR_CANCELLED;
}

lk_status reorder(void *user, const uint32_t *rows, const uint32_t *parents, size_t count)
{
    Engine &e = engine_of(user);
    const bool fine = e.deferred.run([&] {
        call_method(e.model, INTERNED("reorder"), std::vector(rows, rows + count),
                    std::vector(parents, parents + count));
    });
    return fine ? LK_OK : LK_ERR_CANCELLED;
}

lk_action on_result(void *user, const lk_result *result)
{
    Engine &e = engine_of(user);
    bool stop = false;
    const bool fine = result->finish == LK_FINISH_ERROR || e.deferred.run([&] {
        stop = nb::cast<bool>(call_method(e.model, INTERNED("take"), result->index,
                                          result->tokens[result->count - 1], result->forced != 0));
    });
    return !fine ? LK_ACTION_CANCEL : stop ? LK_ACTION_STOP : LK_ACTION_CONTINUE;
}

int ends(void *user, size_t prompt, const int32_t *tokens, size_t count)
{
    Engine &e = engine_of(user);
    bool stop = false;
    e.deferred.run([&] {
        stop = nb::cast<bool>(
            call_method(e.model, INTERNED("ends"), prompt, std::vector(tokens, tokens + count)));
    });
    return stop;
}

nb::list generate(nb::handle model, const Device *device, int gpu, size_t vocab,
                  const std::vector<Ids> &ids, const std::vector<const Guard *> &given_guards,
                  const nb::dict &options)
{
    const Rules rules(options);
    std::vector<uint64_t> seeds;
    std::vector<uint32_t> streams;
    option(options, "seeds", seeds);
    option(options, "streams", streams);
    std::vector<lk_prompt> prompts = prompts_of(ids, seeds);
    std::vector<lk_sample_params> each(prompts.size(), rules.params);
    for (size_t i = 0; i < prompts.size(); i++) {
        each[i].stream = streams.at(i);
        prompts[i].sampling = &each[i];
    }
    std::vector<lk_guard *> guards;
    guards.reserve(given_guards.size());
    for (const Guard *guard : given_guards)
        guards.push_back(guard->handle.get());

    Engine engine = {model, gpu, vocab, prompts.size(), {}, {}};
    lk_generate_params params = LK_GENERATE_PARAMS_INIT;
    take_search(options, params);
    option(options, "n_best", params.n_best);
    option(options, "length_offset", params.length_offset);
    params.batch_rows = prompts.size() * params.beams;
    params.window = 1;
    params.flags = nb::bool_(options["normalized"]) ? LK_GENERATE_NORMALIZED : 0;
    params.flags |= nb::bool_(options["greedy_first"]) ? LK_GENERATE_GREEDY_FIRST : 0;
    params.guards = guards.data();
    params.guard_count = guards.size();
    params.user = &engine;
    params.on_result = params.beams > 1 ? nullptr : on_result;
    params.ends = nb::bool_(options["has_ends"]) ? ends : nullptr;

    lk_decoder_callbacks callbacks = LK_DECODER_CALLBACKS_INIT;
    callbacks.user = &engine;
    callbacks.vocab = vocab;
    callbacks.context = LK_MAX_HISTORY;
    callbacks.prefill = prefill;
    callbacks.step = step;
    callbacks.reorder = reorder;
    Handle<lk_decoder, lk_decoder_destroy> decoder;
    make(decoder, lk_decoder_create, device ? device->get() : nullptr, &callbacks);

    lk_results *made;
    const lk_status status =
        lk_generate(decoder.get(), prompts.data(), prompts.size(), &params, &made);
    const Handle<lk_results, lk_results_destroy> results(made);
    engine.deferred.rethrow();
    /* A prompt that was refused has kept the others from starting, and is the better reason. */
    for (size_t i = 0; status == LK_ERR_UNSUPPORTED && i < lk_results_count(made); i++) {
        if (const lk_result *r = lk_results_get(made, i); r->message) {
            lk_set_error("prompt %zu: %s", r->prompt, r->message);
            check(r->status);
        }
    }
    check(status);
    nb::list found;
    for (size_t i = 0; i < lk_results_count(made); i++) {
        const lk_result *r = lk_results_get(made, i);
        found.append(nb::make_tuple(r->prompt, r->rank,
                                    std::vector(r->tokens, r->tokens + r->count), r->score,
                                    r->forced != 0));
    }
    return found;
}

} // namespace

void bind_generate(nb::module_ &m)
{
    const nb::arg some;
    m.def("generate", generate, some, nb::arg().none(), some, some, some, some, some);
}
