#include "shared_engine.h"

#include "result.h"

#include <algorithm>
#include <array>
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

/* New text of a result's content, or of its thoughts. */
struct Piece {
    std::string text;
    size_t prompt, rank;
    bool is_thought;
};

} // namespace

/* One call of generate(). Each item is a request, and only a few batches of them exist at a time.
 */
class SharedEngine::Run : public Watch
{
    struct Request {
        Run &run;
        const Item &item;
        Handle<lk_json_request, lk_json_request_destroy> parsed;
        lk_prompt prompt;
        lk_text_request *running = nullptr;
        std::map<size_t, std::array<size_t, 2>> sent; /* by rank: bytes of content and thoughts */
    };

    SharedEngine &shared;
    const std::vector<Item> &items;
    const lk_json_request_params &defaults;
    const nb::handle on_piece;
    const pid_t process = getpid();
    std::list<Request> requests, prepared; /* those in the engine, and the next */
    size_t taken = 0;                      /* of the items */
    size_t room = 0;                       /* for requests */
    uint64_t steps_seen = 0;
    bool is_listed = false; /* among the quiet calls */

    /* Whichever thread steps writes these and `results`, in its turn. */
    std::vector<Piece> pieces;
    std::condition_variable_any has_work;

    void record(Request &request, const lk_completion &c)
    {
        const std::array<lk_text, 2> parts = {c.content, c.thoughts};
        for (size_t i = parts.size(); !on_piece.is_none() && i--;) {
            const size_t before = std::exchange(request.sent[c.rank][i], parts[i].size);
            if (parts[i].size > before)
                pieces.push_back({{parts[i].data + before, parts[i].size - before},
                                  request.item.prompt,
                                  c.rank,
                                  i == 1});
        }
        if (c.result->finish == LK_FINISH_NONE || c.result->finish == LK_FINISH_CANCELLED)
            return;
        results.emplace_back(request.item.prompt, c, request.parsed->date);
        has_work.notify_one();
    }

    static int on_completion(void *user, const lk_completion *c)
    {
        Request &request = *static_cast<Request *>(user);
        return !request.run.unrecorded.run([&] { request.run.record(request, *c); });
    }

    /* Fails the item alone, if it may be at fault. */
    lk_status refuse_item(const Item &item, lk_status status, bool is_own)
    {
        if (is_own)
            refused.emplace_back(item.prompt, status);
        return is_own ? LK_OK : status;
    }

    /* Encodes the prompt and compiles its guard, while other threads step. */
    lk_status prepare(const Item &item)
    {
        Request &r = prepared.emplace_back(Request{*this, item, {}, {}, nullptr, {}});
        lk_status status =
            try_make(r.parsed, lk_json_request_parse, lk_text{item.json.data(), item.json.size()},
                     shared.tokenizer, &defaults);
        const bool is_parsed = status == LK_OK;
        if (is_parsed) {
            lk_completer_params params = *r.parsed->params;
            params.flags |= item.scored.empty() ? LK_COMPLETE_LOGPROBS : LK_COMPLETE_SCORE;
            params.on_completion = on_completion;
            params.user = &r;
            r.prompt = *r.parsed->prompt;
            r.prompt.forced = item.scored.data();
            r.prompt.forced_count = item.scored.size();
            status = lk_text_engine_prepare(shared.engine.get(), &params, &r.prompt, 1, &r.running);
        }
        if (status == LK_OK)
            return LK_OK;
        prepared.pop_back();
        return refuse_item(item, status, !is_parsed || item.has_options);
    }

    lk_status start_prepared()
    {
        for (; !prepared.empty(); steps_seen = shared.steps) {
            requests.splice(requests.end(), prepared, prepared.begin());
            const Request &r = requests.back();
            const lk_status status = lk_text_engine_start(shared.engine.get(), r.running);
            if (status == LK_OK)
                continue;
            const Item &item = r.item;
            lk_text_request_destroy(r.running);
            requests.pop_back();
            if (refuse_item(item, status, item.has_options) != LK_OK)
                return status;
        }
        return LK_OK;
    }

    void drop_finished()
    {
        requests.remove_if([](const Request &r) {
            const bool done = lk_text_request_done(r.running);
            if (done)
                lk_text_request_destroy(r.running);
            return done;
        });
    }

    bool has_room() const
    {
        return taken < items.size() && requests.size() + prepared.size() < room;
    }

    void unlist()
    {
        if (std::exchange(is_listed, false))
            shared.quiet.remove(this);
        if (!shared.quiet.empty())
            shared.quiet.front()->has_work.notify_one();
    }

    /* Steps only if no other thread has since its last turn. So a round of turns has one step, and
     * a call that joins waits no longer than that. */
    lk_status take_turn(std::vector<Piece> &news)
    {
        std::unique_lock held(shared.turn);
        lk_status status = start_prepared();
        const size_t before = requests.size();
        drop_finished();
        std::list<Run *> &quiet = shared.quiet;
        if (on_piece.is_none() && !std::exchange(is_listed, true))
            quiet.push_back(this);
        if (is_listed && quiet.front() != this && before == requests.size() && before)
            has_work.wait_for(held, INTERVAL);
        if (status == LK_OK && steps_seen == shared.steps && !requests.empty()) {
            status = lk_text_engine_step(shared.engine.get());
            shared.steps++;
        }
        steps_seen = shared.steps;
        news = std::exchange(pieces, {});
        drop_finished();
        if (has_room()) /* preparing a request can take long */
            unlist();
        return status;
    }

    bool send(const std::vector<Piece> &news)
    {
        const Relock gil(thread);
        for (const Piece &piece : news)
            if (!call_back([&] {
                    call_method(on_piece, INTERNED("__call__"), piece.text, piece.prompt,
                                piece.rank, piece.is_thought);
                }))
                return false;
        return true;
    }

    lk_status follow()
    {
        std::vector<Piece> news;
        while (taken < items.size() || !requests.empty()) {
            lk_status status = LK_OK;
            while (status == LK_OK && has_room())
                status = prepare(items[taken++]);
            status = status == LK_OK ? take_turn(news) : status;
            if (status != LK_OK)
                return status;
            const bool done = taken == items.size() && requests.empty();
            if ((!news.empty() && !send(news)) ||
                (!done && interrupted(static_cast<Watch *>(this)))) {
                lk_set_error("generation was cancelled");
                return LK_ERR_CANCELLED;
            }
        }
        return LK_OK;
    }

    /* In a forked child, another thread may have left the engine in the middle of a step. */
    static void leave(Run *run)
    {
        if (getpid() != run->process)
            return;
        const std::lock_guard held(run->shared.turn);
        run->requests.splice(run->requests.end(), run->prepared);
        for (const Request &r : run->requests)
            lk_text_request_destroy(r.running);
        run->unlist();
    }

  public:
    std::vector<Result> results, refused;
    Deferred unrecorded;

    Run(SharedEngine &shared, const std::vector<Item> &items,
        const lk_json_request_params &defaults, nb::handle on_piece)
        : Watch(shared.device), shared(shared), items(items), defaults(defaults), on_piece(on_piece)
    {
    }

    lk_status complete()
    {
        const Handle<Run, leave> joined(this);
        {
            const std::lock_guard held(shared.turn);
            room = 2 * lk_text_engine_get_stats(shared.engine.get())->engine->max_rows;
        }
        return follow();
    }
};

SharedEngine::SharedEngine(const Device &device, const lk_model *model,
                           const lk_tokenizer *tokenizer, const lk_text_engine_params &params)
    : device(device), tokenizer(tokenizer)
{
    check(device.run([&](lk_device *) {
        return try_make(engine, lk_text_engine_create, model, tokenizer, &params);
    }));
}

void SharedEngine::generate(const std::vector<Item> &items, const lk_json_request_params &defaults,
                            nb::handle on_piece, nb::handle cancelled, nb::list results)
{
    Run run(*this, items, defaults, on_piece);
    run.cancelled = cancelled;
    Deferred raised;
    raised.run([&] { check(run.run([&](lk_device *) { return run.complete(); })); });
    std::vector<Result> &all = run.results;
    all.insert(all.end(), run.refused.begin(), run.refused.end());
    for (const Result &each : all)
        results.append(each.fields());
    run.unrecorded.rethrow();
    raised.rethrow();

    /* A prompt that fails beside good ones has its error in its result. */
    const auto is_good = [](const Result &each) { return each.status(false) == LK_OK; };
    const auto by_prompt = [](const Result &a, const Result &b) { return a.prompt() < b.prompt(); };
    if (!all.empty() && std::none_of(all.begin(), all.end(), is_good))
        check(std::min_element(all.begin(), all.end(), by_prompt)->status(items.size() > 1));
}
