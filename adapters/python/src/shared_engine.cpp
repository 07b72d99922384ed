#include "shared_engine.h"

#include <algorithm>
#include <map>
#include <utility>

void FairLock::lock()
{
    std::unique_lock held(mutex);
    const auto own = queue.emplace(queue.end());
    own->wait(held, [&] { return own == queue.begin(); });
}

void FairLock::unlock()
{
    const std::lock_guard held(mutex);
    queue.pop_front();
    if (!queue.empty())
        queue.front().notify_one();
}

namespace
{

struct Piece {
    std::string text;
    size_t prompt, rank;
};

/* A copy of a finished result. */
struct Found {
    lk_result result;
    std::string text, message;
    Ids tokens;
    std::vector<float> logprobs;
    double probability;

    explicit Found(const lk_completion &c)
        : result(*c.result), text(c.text, c.text_size),
          message(result.message ? result.message : ""),
          tokens(result.tokens, result.tokens + result.count),
          logprobs(result.logprobs, result.logprobs + result.count), probability(c.probability)
    {
    }

    nb::tuple fields() const
    {
        static const char *const finishes[] = {"", "eos", "length", "stop", "", "error"};
        const lk_result &r = result;
        return nb::make_tuple(r.prompt, r.rank, text, tokens, logprobs, r.score, r.total,
                              finishes[r.finish], r.seed,
                              std::isnan(probability) ? nb::none() : nb::cast(probability),
                              r.message ? nb::cast(message) : nb::none(), r.forced != 0,
                              nb::make_tuple(r.cached, r.passes));
    }
};

} // namespace

/* One call of generate(). */
class SharedEngine::Run : public Watch
{
    SharedEngine &shared;
    const nb::handle on_text;
    const pid_t process = getpid();
    lk_text_request *request = nullptr;
    uint64_t steps_seen = 0;

    /* Whichever thread steps writes these, in its turn. */
    std::vector<Piece> pieces;
    std::map<std::pair<size_t, size_t>, size_t> sent; /* bytes of each running result's text */

    void record(const lk_completion &c)
    {
        const lk_result &r = *c.result;
        if (!on_text.is_none()) {
            const size_t before = std::exchange(sent[{r.prompt, c.rank}], c.text_size);
            if (c.text_size > before)
                pieces.push_back({{c.text + before, c.text_size - before}, r.prompt, c.rank});
            if (r.finish != LK_FINISH_NONE)
                sent.erase({r.prompt, c.rank});
        }
        if (r.finish != LK_FINISH_NONE && r.finish != LK_FINISH_CANCELLED)
            found.emplace_back(c);
    }

    static int on_completion(void *user, const lk_completion *c)
    {
        Run &run = *static_cast<Run *>(user);
        return !run.unrecorded.run([&] { run.record(*c); });
    }

    /* Steps only if no other thread has since its last turn. So a round of turns has one step, and
     * a call that joins waits no longer than that. */
    lk_status take_turn(std::vector<Piece> &news, bool &done)
    {
        const std::lock_guard held(shared.turn);
        lk_status status = LK_OK;
        if (steps_seen == shared.steps && !lk_text_request_done(request)) {
            status = lk_text_engine_step(shared.engine.get());
            shared.steps++;
        }
        steps_seen = shared.steps;
        news = std::exchange(pieces, {});
        done = lk_text_request_done(request);
        return status;
    }

    bool send(const std::vector<Piece> &news)
    {
        const Relock gil(thread);
        for (const Piece &piece : news)
            if (!call_back([&] {
                    call_method(on_text, INTERNED("__call__"), piece.text, piece.prompt,
                                piece.rank);
                }))
                return false;
        return true;
    }

    lk_status follow()
    {
        std::vector<Piece> news;
        for (bool done = false; !done;) {
            if (const lk_status status = take_turn(news, done); status != LK_OK)
                return status;
            if ((!news.empty() && !send(news)) ||
                (!done && interrupted(static_cast<Watch *>(this)))) {
                lk_set_error("generation was cancelled");
                return LK_ERR_CANCELLED;
            }
        }
        /* A prompt that fails beside good ones has its error in its result. */
        const bool any_good = std::any_of(found.begin(), found.end(), [](const Found &each) {
            return each.result.finish != LK_FINISH_ERROR;
        });
        const std::lock_guard held(shared.turn);
        return any_good ? LK_OK : lk_text_request_status(request);
    }

    /* In a forked child, another thread may have left the engine in the middle of a step. */
    static void leave(Run *run)
    {
        if (getpid() != run->process)
            return;
        const std::lock_guard held(run->shared.turn);
        lk_text_request_cancel(run->request); /* reports searches that had finished out of turn */
        lk_text_request_destroy(run->request);
    }

  public:
    std::vector<Found> found;
    Deferred unrecorded;

    Run(SharedEngine &shared, nb::handle on_text)
        : Watch(shared.device), shared(shared), on_text(on_text)
    {
    }

    lk_status complete(lk_completer_params params, const std::vector<lk_prompt> &prompts)
    {
        params.on_completion = on_completion;
        params.user = this;
        const Handle<Run, leave> joined(this);
        {
            const std::lock_guard held(shared.turn);
            const lk_status status = lk_text_engine_add(shared.engine.get(), &params,
                                                        prompts.data(), prompts.size(), &request);
            if (status != LK_OK)
                return status;
            steps_seen = shared.steps;
        }
        return follow();
    }
};

SharedEngine::SharedEngine(const Device &device, const lk_model *model,
                           const lk_tokenizer *tokenizer, const lk_text_engine_params &params)
    : device(device)
{
    check(device.run([&](lk_device *) {
        return try_make(engine, lk_text_engine_create, model, tokenizer, &params);
    }));
}

void SharedEngine::generate(lk_completer_params params, const std::vector<lk_prompt> &prompts,
                            nb::handle on_text, nb::handle cancelled, nb::list results)
{
    Run run(*this, on_text);
    run.cancelled = cancelled;
    Deferred raised;
    raised.run([&] { check(run.run([&](lk_device *) { return run.complete(params, prompts); })); });
    for (const Found &each : run.found)
        results.append(each.fields());
    run.unrecorded.rethrow();
    raised.rethrow();
}
