/* A model's text engine, which the threads of Python share. Their calls are requests of one batch,
 * and they take turns to step it. Python code runs only between a thread's turns. */
#ifndef LK_PYTHON_SHARED_ENGINE_H
#define LK_PYTHON_SHARED_ENGINE_H

#include "watch.h"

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

class SharedEngine
{
    class Run;

    const Device &device;
    FairLock turn; /* guards the next two. Nobody takes the GIL while holding it */
    Handle<lk_text_engine, lk_text_engine_destroy> engine;
    uint64_t steps = 0;

  public:
    SharedEngine(const Device &device, const lk_model *model, const lk_tokenizer *tokenizer,
                 const lk_text_engine_params &params);

    /* Appends the finished results to `results`, even if it raises. The callables may be None. */
    void generate(lk_completer_params params, const std::vector<lk_prompt> &prompts,
                  nb::handle on_text, nb::handle cancelled, nb::list results);
};

#endif
