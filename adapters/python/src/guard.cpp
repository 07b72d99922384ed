/* Guards and their vocabulary, for logitkit.transformers. */
#include "binding.h"

namespace
{

struct Vocabulary {
    Handle<lk_vocabulary, lk_vocabulary_destroy> handle;

    Vocabulary(nb::handle given, bool drops_space)
    {
        const auto bytes = take<std::vector<nb::bytes>>(given, "pieces", "a list of bytes");
        std::vector<lk_text> pieces;
        pieces.reserve(bytes.size());
        for (const nb::bytes &piece : bytes)
            pieces.push_back({piece.c_str(), piece.size()});
        make(handle, lk_vocabulary_create, pieces.data(), pieces.size(),
             drops_space ? LK_VOCABULARY_DROPS_SPACE : 0);
    }
};

Guard text_guard(const Vocabulary &vocabulary, const nb::dict &options)
{
    const lk_vocabulary *tokens = vocabulary.handle.get();
    lk_text_guard_params limits = LK_TEXT_GUARD_PARAMS_INIT;
    option(options, "json_spaces", limits.max_spaces);
    option(options, "json_depth", limits.max_depth);
    option(options, "undeclared_keys", limits.undeclared_keys);
    Strings choices;
    std::string text;
    Guard guard;
    if (option(options, "regex", text))
        make(guard.handle, lk_guard_from_regex, tokens, lk_text{text.data(), text.size()}, &limits);
    else if (option(options, "json_schema", text))
        make(guard.handle, lk_guard_from_schema, tokens, lk_text{text.data(), text.size()},
             &limits);
    else if (option(options, "grammar", text))
        make(guard.handle, lk_guard_from_grammar, tokens, lk_text{text.data(), text.size()},
             &limits);
    else if (option(options, "choices", choices) && choices.empty())
        refuse(PyExc_ValueError, "choices is empty");
    else
        make(guard.handle, lk_guard_from_choices, tokens, texts_of(choices).data(), choices.size(),
             &limits);
    return guard;
}

/* A token id, or a text, which `text` then holds. */
void read_marker(const nb::dict &options, const char *name, std::string &text, lk_marker &marker)
{
    if (nb::isinstance<nb::int_>(options.get(name, nb::none())))
        option(options, name, marker.id);
    else if (option(options, name, text) && text.empty())
        refuse(PyExc_ValueError, "%s is empty", name);
    marker.text = {text.data(), text.size()};
}

Guard composed_guard(const Vocabulary &vocabulary, const Guard *inner, const nb::dict &options)
{
    lk_compose_params params = LK_COMPOSE_PARAMS_INIT;
    Strings phrases;
    std::string think_end, trigger;
    option(options, "ban_text", phrases);
    option(options, "think_tokens", params.think_tokens);
    read_marker(options, "think_end", think_end, params.think_end);
    read_marker(options, "guard_after", trigger, params.trigger);
    const std::vector<lk_text> banned = texts_of(phrases);
    params.banned = banned.data();
    params.banned_count = banned.size();
    params.guard = inner ? inner->handle.get() : nullptr;
    Guard guard;
    make(guard.handle, lk_guard_compose, vocabulary.handle.get(), &params);
    return guard;
}

Guard list_guard(nb::handle given, bool allow)
{
    const Ids ids = take<Ids>(given, "ids", "a list of token ids");
    Guard guard;
    make(guard.handle, lk_guard_from_ids, allow ? LK_MASK_ALLOW : LK_MASK_BAN, ids.data(),
         ids.size());
    return guard;
}

} // namespace

void bind_guard(nb::module_ &m)
{
    nb::class_<Vocabulary>(m, "Vocabulary").def(nb::init<nb::handle, bool>());
    const nb::class_<Guard> guard(m, "Guard");
    m.def("text_guard", text_guard, nb::keep_alive<0, 1>());
    m.def("composed_guard", composed_guard, nb::arg(), nb::arg().none(), nb::arg(),
          nb::keep_alive<0, 1>(), nb::keep_alive<0, 2>());
    m.def("list_guard", list_guard);
}
