/* A copy of a finished result, which becomes a Python object once the GIL is held again. */
#ifndef LK_PYTHON_RESULT_H
#define LK_PYTHON_RESULT_H

#include "binding.h"

#include <logitkit/complete.h>

#include <tuple>

class Result
{
    using ToolCall = std::tuple<std::string, std::string, std::string, bool>;

    lk_result numbers = {}; /* its pointers are not used */
    std::string text, content, thoughts, date;
    std::optional<std::string> error;
    std::optional<double> probability;
    Ids tokens, top_ids;
    std::vector<float> logprobs, top_logprobs;
    std::vector<ToolCall> calls;

    nb::list alternatives() const;

  public:
    /* `date` is that of its chat, or NULL. */
    Result(size_t prompt, const lk_completion &completion, const char *date);
    /* Of a prompt that was refused, with the library's message. */
    Result(size_t prompt, lk_status status);

    /* Sets the library's message to its own, if it has failed. */
    lk_status status(bool names_prompt) const;
    size_t prompt() const
    {
        return numbers.prompt;
    }
    /* Those of logitkit.Result, but for `parsed`. */
    nb::dict fields() const;
};

#endif
