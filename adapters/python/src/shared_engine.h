/* A model's text engine, which the threads of Python share. Their calls are requests of one batch,
 * and they take turns to step it. Python code runs only between a thread's turns. */
#ifndef LK_PYTHON_SHARED_ENGINE_H
#define LK_PYTHON_SHARED_ENGINE_H

#include "watch.h"

#include <logitkit/json_request.h>
#include <logitkit/text_engine.h>

#include <condition_variable>
#include <list>
#include <mutex>

/* First come, first served. A thread that steps would take a plain mutex back at once. */
class FairLock
{
    std::mutex mutex;
    std::list<std::condition_variable> queue; /* the first holds the lock */

  public:
    void lock();
    void unlock();
};

/* One prompt of a call. */
struct Item {
    size_t prompt;    /* its number */
    std::string json; /* for lk_json_request_parse() */
    bool has_options; /* of its own. If not, options that are refused end the whole call */
    Ids scored;       /* if any, these tokens are scored behind it */
};

class SharedEngine
{
    class Run;

    const Device &device;
    const lk_tokenizer *const tokenizer;
    FairLock turn; /* guards the rest. Nobody takes the GIL while holding it */
    Handle<lk_text_engine, lk_text_engine_destroy> engine;
    uint64_t steps = 0;
    std::list<Run *> quiet; /* the calls without callbacks. The first steps for all of them */

  public:
    SharedEngine(const Device &device, const lk_model *model, const lk_tokenizer *tokenizer,
                 const lk_text_engine_params &params);

    /* Appends the finished results to `results`, even if it raises. The callables may be None. */
    void generate(const std::vector<Item> &items, const lk_json_request_params &defaults,
                  nb::handle on_piece, nb::handle cancelled, nb::list results);
};

#endif
